# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: a failed step is planned round, and finished ones are kept
    input: Is the ferry cheaper than the bridge?
    agents:
      planner:
        - set: { steps: [Find the toll, Find the fare] }
        - sent: { context: { findings: [The toll is 8.], setbacks: ["Find the fare: out of steps"] } }
          set: { steps: [Try the harbour's site] }
      executor:
        - The toll is 8.
        - error: { kind: budget, message: out of steps }
        - { sent: { input: { contains: harbour } }, output: The fare is 6. }
      writer: [{ sent: { input: { contains: "The toll is 8.\nThe fare is 6." } }, output: "Yes, by 2." }]
    expect:
      path: [plan, execute, execute, plan, execute, answer, done]
      context: { steps: null }
      output: Yes, by 2.

  - name: there is no fourth plan
    from: { state: execute, visits: { plan: 3 } }
    context: { steps: [Find the fare] }
    agents:
      executor: [{ error: the site is down }]
    expect:
      error: "Three plans failed: the site is down"
