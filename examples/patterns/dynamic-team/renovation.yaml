# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Dynamic team: a foreman picks trades for the job at run time, and hires again if their quotes leave a gap.
x-model: &model { provider: anthropic }

fsm:
  name: renovation
  initialState: hire
  context:
    team:
      type: list
      description: Who is needed now. A trade may come more than once.
      schema:
        maxItems: 6
        items:
          type: object
          properties: { trade: { enum: [plumber, electrician, joiner] }, task: { type: string } }
          required: [trade, task]
    quotes: { type: list }
    gap:    { type: string, description: Work that no quote covers. Leave it blank if there is none. }
  agents:
    foreman:     { canTransition: [hire, inspect] }
    plumber:     { canTransition: [quote] }
    electrician: { canTransition: [quote] }
    joiner:      { canTransition: [quote] }
  states:
    hire:
      description: "Choose a team to quote for this: {{ has(context.gap) ? context.gap : input }}"
      onEnter: [{ assign: { team: "" } }]
      requires: [{ name: team, from: { agent: foreman } }]
      transitions: [{ toState: quote }]
    quote:
      forEach: context.team
      call: "{{ item.trade }}"
      input: "{{ item.task }}"
      onExit: [{ append: { quotes: "{{ data.map(r, r.output) }}" } }]
      transitions: [{ toState: inspect }]
    inspect:
      onEnter: [{ assign: { gap: "" } }]
      call: foreman
      input: "Total the quotes, and say whether they cover this job: {{ input }}"
      writes: [gap]
      transitions:
        - { toState: priced, guards: ["!has(context.gap)"] }
        - { toState: hire, guards: ["visits.hire < 3"] }
        - { toState: incomplete }
    priced:     { terminal: true }
    incomplete: { terminal: true, fail: "Nobody quoted for this: {{ context.gap }}" }

agents:
  - id: foreman
    type: react
    model: *model
    system_prompt: You organise house renovations. Hire no more people than the work needs.
  - id: plumber
    type: react
    model: *model
    system_prompt: Quote for this plumbing in one line, with hours and parts.
  - id: electrician
    type: react
    model: *model
    system_prompt: Quote for this wiring in one line, with hours and parts.
  - id: joiner
    type: react
    model: *model
    system_prompt: Quote for this woodwork in one line, with hours and timber.
