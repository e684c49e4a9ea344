# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Publish and subscribe: other systems post to a run, which hands each post to the agents that follow its topic.
#   stagebell answer RUN 'inbox=[{"topic": "roads", "text": "The bridge is shut."}]'
x-model: &model { provider: anthropic }

fsm:
  name: noticeboard
  initialState: listen
  context:
    followers:
      type: map
      input: true
      default: { roads: [bus-planner, press-office], weather: [press-office] }
    inbox:
      type: list
      schema:
        items: { type: object, properties: { topic: { type: string }, text: { type: string } }, required: [topic, text] }
    post: { type: json }
  agents:
    bus-planner:  { canTransition: [deliver] }
    press-office: { canTransition: [deliver] }
  # A long backlog is one visit for each post, with no event between them.
  policy: { maxVisits: 0 }
  states:
    listen:
      requires: [{ name: inbox, from: event }]
      transitions:
        - toState: deliver
          onTransition:
            - assign: { post: "{{ context.inbox[0] }}", inbox: "{{ context.inbox.slice(1, size(context.inbox)) }}" }
        - { toState: closed, after: 7d }
    deliver:
      forEach: "context.post.topic in context.followers ? context.followers[context.post.topic] : []"
      call: "{{ item }}"
      input: "{{ context.post.text }}"
      join: settled
      retry: { attempts: 3 }
      onExit: [{ emit: { type: delivered, data: { topic: "{{ context.post.topic }}", replies: "{{ output }}" } } }]
      transitions: [{ toState: listen }]
    closed: { terminal: true, output: Nothing was posted for a week }

agents:
  - id: bus-planner
    type: react
    model: *model
    system_prompt: Say which bus routes must change because of this notice, and how.
  - id: press-office
    type: react
    model: *model
    system_prompt: Rewrite this notice for the public, in one sentence.
