# yaml-language-server: $schema=../../schemas/test.schema.json
tests:
  - name: a draft is reworked until it is approved
    input: We  met in order to talk.
    agents:
      tidier: [We met in order to talk.]
      reviewer:
        - set: { verdict: rework, notes: Cut "in order". }
        - set: { verdict: approve }
      editor:
        - sent: { context: { rejected: We met in order to talk., notes: Cut "in order"., draft: null } }
          set: { draft: We met to talk. }
      typesetter: [{ sent: We met to talk., output: We met to talk. }]
    expect:
      path: [receive, tidy, review, rework, review, typeset, approved]
      output: We met to talk.

  - name: a draft that the editor left as it was goes out with its notes
    from: review
    context: { draft: A long sentence., rejected: A long sentence. }
    agents:
      reviewer: [{ set: { verdict: rework, notes: Shorten it. } }]
      typesetter: [A long sentence.]
    expect:
      output: "A long sentence.\n\nLeft for the author:\nShorten it."

  - name: the eighth review is the last
    from: { state: review, visits: { review: 7 } }
    context: { draft: A long sentence. }
    agents:
      reviewer: [{ set: { verdict: rework } }]
      typesetter: [A long sentence.]
    expect:
      path: [review, typeset, unresolved]

  - name: blank input calls nobody
    input: " \n"
    expect:
      error: There is no text to review
