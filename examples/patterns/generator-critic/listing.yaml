# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Generator and critic: one agent drafts, and another marks the draft until it is good enough. The input describes a product.
x-model: &model { provider: anthropic }

fsm:
  name: listing
  initialState: write
  context:
    draft: { type: string }
    mark:  { type: int, description: From 0 to 10. }
    notes: { type: string, description: What would raise the mark. }
  states:
    write:
      call: copywriter
      input: "{{ input }}\n\nLast draft: {{ context.draft }}\nNotes: {{ context.notes }}"
      into: draft
      transitions: [{ toState: criticise }]
    criticise:
      description: "Mark this listing: {{ context.draft }}"
      onEnter: [{ assign: { mark: "", notes: "" } }]
      requires:
        - { name: mark, from: { agent: critic } }
        - { name: notes, from: { agent: critic }, required: false }
      transitions:
        - { toState: accepted, guards: ["context.mark >= 8"] }
        - { toState: write, guards: ["visits.write < 4"] }
        - { toState: rejected }
    accepted: { terminal: true, output: "{{ context.draft }}" }
    rejected: { terminal: true, fail: "Four drafts fell short: {{ context.notes }}" }

agents:
  - id: copywriter
    type: react
    model: *model
    system_prompt: Write a shop listing of at most 50 words. If there are notes on a last draft, follow them.
  - id: critic
    type: react
    model: *model
    system_prompt: Mark strictly. A claim that the run's input does not bear out costs five points.
