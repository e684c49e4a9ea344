# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Debate: two agents argue in turn over one transcript, until a judge has heard enough. The input is the motion.
x-model: &model { provider: anthropic }

fsm:
  name: motion
  initialState: propose
  context:
    rounds:     { type: int, input: true, default: 3 }
    transcript: { type: list }
    ruling:     { type: enum, values: [carried, defeated, unsure] }
    reason:     { type: string }
  states:
    propose:
      call: proposer
      input: &floor "Motion: {{ input }}\n\n{{ context.transcript.join('\\n') }}"
      onExit: [{ append: { transcript: "For: {{ output }}" } }]
      transitions: [{ toState: oppose }]
    oppose:
      call: opposer
      input: *floor
      onExit: [{ append: { transcript: "Against: {{ output }}" } }]
      transitions: [{ toState: weigh }]
    weigh:
      description: *floor
      onEnter: [{ assign: { ruling: "", reason: "" } }]
      requires:
        - { name: ruling, from: { agent: judge } }
        - { name: reason, from: { agent: judge } }
      transitions:
        - { toState: decided, guards: ["context.ruling != 'unsure'"] }
        - { toState: propose, guards: ["visits.weigh < context.rounds"] }
        - { toState: drawn }
    decided: { terminal: true, output: "The motion is {{ context.ruling }}. {{ context.reason }}" }
    drawn:   { terminal: true, output: "A draw. {{ context.reason }}" }

agents:
  - id: proposer
    type: react
    model: *model
    system_prompt: Argue for the motion in one paragraph. Answer the last point against it first.
  - id: opposer
    type: react
    model: *model
    system_prompt: Argue against the motion in one paragraph. Answer the last point for it first.
  - id: judge
    type: react
    model: *model
    system_prompt: Rule on the arguments alone. Say unsure while a strong point is unanswered.
