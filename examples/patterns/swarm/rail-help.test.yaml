# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: a peer takes over, and has the note
    input: My train was an hour late. What am I owed?
    agents:
      timetables: [{ set: { handTo: refunds, message: It was 64 minutes late. } }]
      refunds:
        - sent: { context: { notes: ["timetables: It was 64 minutes late."] } }
          set: { message: The whole fare. }
    expect:
      path: [serve, serve, answered]
      context: { holder: refunds }
      output: The whole fare.

  - name: a passenger who is passed round and round reaches a person
    input: I lost my ticket.
    agents:
      timetables: [{ set: { handTo: refunds } }]
      refunds: [{ set: { handTo: lost-property }, repeat: true }]
      lost-property: [{ set: { handTo: refunds } }]
    steps:
      - answer: { reply: We will print you another. }
    expect:
      path: [serve, serve, serve, serve, clerk, answered]
      output: We will print you another.
