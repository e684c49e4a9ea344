# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: briefs go down two levels, and reports come back up
    input: A folk weekend for 800 people
    agents:
      director: [{ set: { music: Book the bands, site: Find a field } }]
      head:
        - { when: { contains: music department }, set: { jobs: [Friday, Saturday] } }
        - { when: { contains: site department }, set: { jobs: [Water] } }
      crew:
        - { when: Friday, output: A ceilidh. }
        - { when: Saturday, output: Three fiddlers. }
        - { when: Water, output: Two tankers. }
    expect:
      path: [brief, delegate, planned]
      output: "## music\nA ceilidh.\n\nThree fiddlers.\n\n## site\nTwo tankers."

  # Here the child machine is scripted, and not run.
  - name: one department's failure stops the other
    from: delegate
    context: { music: Book the bands, site: Find a field }
    agents:
      department:
        - { sent: { context: { field: music } }, takes: 1h }
        - { sent: { context: { field: site } }, error: every field is flooded }
    expect:
      error: "A department gave up: every field is flooded"
