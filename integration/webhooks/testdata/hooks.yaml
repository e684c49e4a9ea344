fsm:
  name: heard
  initialState: done
  triggers:
    - { name: standard, webhook: { verify: standard, secretEnv: STANDARD_SECRET }, start: { input: "standard {{ message.text }}" } }
    - { name: github, webhook: { verify: github, secretEnv: PLAIN_SECRET }, start: { input: "github {{ message.text }} {{ headers['x-github-event'] }}" } }
    - { name: stripe, webhook: { verify: stripe, secretEnv: STRIPE_SECRET }, start: { input: "stripe {{ message.text }}" } }
    - { name: slack, webhook: { verify: slack, secretEnv: PLAIN_SECRET }, start: { input: "slack {{ type(message) == string ? message : message.text }}" } }
    - { name: headers, webhook: { verify: github, secretEnv: PLAIN_SECRET }, start: { input: "{{ headers }}" } }
    - { name: unset, webhook: { verify: github, secretEnv: NO_SUCH_SECRET }, start: {} }
    - { name: garbled, webhook: { verify: standard, secretEnv: PLAIN_SECRET }, start: {} }
  states:
    done: { terminal: true, output: "{{ input }}" }
