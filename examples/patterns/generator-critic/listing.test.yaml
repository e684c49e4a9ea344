# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: the second draft follows the notes
    input: Wool socks, machine washable
    agents:
      copywriter:
        - Socks that last for ever.
        - { sent: { input: { contains: "Notes: They do not." } }, output: Warm wool that you can wash. }
      critic:
        - set: { mark: 3, notes: They do not. }
        - set: { mark: 9 }
    expect:
      path: [write, criticise, write, criticise, accepted]
      context: { notes: null }
      output: Warm wool that you can wash.

  - name: there is no fifth draft
    agents:
      copywriter: [Socks., Socks!, Socks?, Just socks.]
      critic: [{ set: { mark: 7, notes: Too short. }, repeat: true }]
    expect:
      error: "Four drafts fell short: Too short."
