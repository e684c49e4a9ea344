# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: a refuted theory is wiped, and the new clue leads to a better one
    input: Checkout has failed since midnight.
    agents:
      log-reader: [{ set: { clues: [Errors began at 00:00] } }]
      diagnostician:
        - set: { theory: A bad deploy }
        - sent: { context: { clues: [Errors began at 00:00, Nothing was deployed], ruledOut: [A bad deploy], theory: null } }
          set: { theory: A certificate expired }
      sceptic:
        - set: { holds: false, clues: [Nothing was deployed] }
        - set: { holds: true }
    expect:
      path: [look, observe, look, theorise, look, challenge, look, theorise, look, challenge, look, solved]
      output: A certificate expired

  - name: a board that stays empty is given up
    agents:
      log-reader: [{ output: The logs are blank., repeat: true }]
    expect:
      state: stuck
      error: { message: { contains: No cause was found } }
