# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Swarm with handoffs: nobody is in charge. Whoever has the passenger answers, or hands them to a peer with a note.
x-model: &model { provider: anthropic }

fsm:
  name: rail-help
  initialState: serve
  context:
    holder:  { type: enum, values: [timetables, refunds, lost-property], default: timetables }
    handTo:  { type: enum, values: [timetables, refunds, lost-property], description: Set it only if a peer should take over. }
    message: { type: string, description: "Your answer or, with handTo, what your peer needs to know." }
    notes:   { type: list }
    reply:   { type: string }
  agents:
    timetables:    { canTransition: [serve] }
    refunds:       { canTransition: [serve] }
    lost-property: { canTransition: [serve] }
  states:
    serve:
      onEnter: [{ assign: { handTo: "", message: "" } }]
      call: "{{ context.holder }}"
      input: "{{ input }}"
      writes: [handTo, message]
      transitions:
        - { toState: answered, guards: ["!has(context.handTo)", "has(context.message)"] }
        - toState: serve
          guards: ["has(context.handTo)", "visits.serve < 4"]
          onTransition:
            - append: { notes: "{{ context.holder }}: {{ context.message }}" }
            - assign: { holder: "{{ context.handTo }}" }
        - toState: clerk
    clerk:
      requires: [{ name: reply, from: user, label: "No agent would answer this: {{ input }}" }]
      transitions:
        - toState: answered
          onTransition: [{ assign: { message: "{{ context.reply }}" } }]
    answered: { terminal: true, output: "{{ context.message }}" }

agents:
  - id: timetables
    type: react
    model: *model
    system_prompt: You tell rail passengers about trains and connections. Hand over anything else.
  - id: refunds
    type: react
    model: *model
    system_prompt: You tell rail passengers what they can claim for a delay. Hand over anything else.
  - id: lost-property
    type: react
    model: *model
    system_prompt: You help rail passengers to find what they left behind. Hand over anything else.
