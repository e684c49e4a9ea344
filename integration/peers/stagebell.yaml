# The workloads. The driver serves every agent.
agents:
  - id: pipeline
    type: sequential
    sub_agents: [research, design, implement, review]

fsm:
  name: parked
  initialState: work
  context:
    answer: { type: string }
  states:
    work: { call: research, transitions: [{ toState: ask }] }
    ask: { requires: [{ name: answer, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ output }}{{ context.answer }}" }
