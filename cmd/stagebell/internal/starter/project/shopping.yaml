# yaml-language-server: $schema=schemas/definition.schema.json
fsm:
  name: shopping
  description: Puts a shopping list in order, and asks a person before it passes a long one.
  initialState: sort
  context:
    most:    { type: int, input: true, default: 5, description: The most items that need no approval. }
    list:    { type: string }
    verdict: { type: enum, values: [buy, skip] }
  states:
    # An agent does some work. Text goes in, and text comes out.
    sort:
      call: sorter
      input: "{{ input.split(',').map(name, name.trim()).join('\\n') }}"
      into: list
      retry: { attempts: 3 }
      transitions:
        - { toState: approve, guards: ["size(input.split(',')) > context.most"] }
        - { toState: ready }

    # The run rests until a person answers, or a day has passed.
    approve:
      requires: [{ name: verdict, from: user, label: "Buy all this?\n{{ context.list }}" }]
      transitions:
        - { toState: ready, guards: ["context.verdict == 'buy'"] }
        - { toState: dropped }
        - { toState: dropped, after: 1d }

    ready:   { terminal: true, output: "{{ context.list }}" }
    dropped: { terminal: true, fail: The list was not approved }

agents:
  - id: sorter
    type: command
    command: [sort]

  # To have a model do it, put this in place of the entry above, and set ANTHROPIC_API_KEY.
  # It gets a current model, unless ANTHROPIC_MODEL or the key model names another.
  # - id: sorter
  #   type: react
  #   model: { provider: anthropic }
  #   system_prompt: Put the items in the order of a supermarket's aisles, one a line.
