machine: tell-clerk
tests:
  - name: the clerk hears of an approval, and not of a wait for the bank
    agents:
      mail: [{ sent: { input: { contains: ada asks for a refund of order 1001 } } }]
    steps:
      - { trigger: asked, message: { thread: ada, waiting: [] }, ignored: true }
      - trigger: asked
        message: { thread: ada, waiting: [{ from: user, tool: refund, arguments: { order: "1001", cents: 4900 } }] }
    expect: { state: told }
