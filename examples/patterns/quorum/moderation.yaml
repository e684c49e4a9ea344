# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Quorum: three agents vote on a comment. As soon as two agree the third is cancelled, and without two a person decides.
x-model: &model { provider: anthropic }
x-vote: &vote { type: object, properties: { allow: { type: boolean } }, required: [allow] }

fsm:
  name: moderation
  initialState: vote
  context:
    allow: { type: bool }
  states:
    vote:
      parallel: [{ call: host }, { call: lawyer }, { call: reader }]
      join: settled
      timeout: 30s
      # An edge with `after: 0s` is tried after every vote, and does not wait for the rest.
      transitions:
        - { toState: shown, after: 0s, guards: ["size(data.filter(v, has(v.data) && v.data.allow)) >= 2"] }
        - { toState: hidden, after: 0s, guards: ["size(data.filter(v, has(v.data) && !v.data.allow)) >= 2"] }
        - { toState: refer }
    refer:
      requires: [{ name: allow, from: user, label: "Allow this comment? {{ input }}" }]
      transitions:
        - { toState: shown, guards: ["context.allow"] }
        - { toState: hidden }
    shown:  { terminal: true, output: shown }
    hidden: { terminal: true, output: hidden }

agents:
  - id: host
    type: react
    model: *model
    system_prompt: You host a gardening forum. Allow a comment unless it is abuse or an advertisement.
    output_schema: *vote
  - id: lawyer
    type: react
    model: *model
    system_prompt: Allow a comment unless it is libel, or gives away someone's private details.
    output_schema: *vote
  - id: reader
    type: react
    model: *model
    system_prompt: You read a gardening forum. Allow a comment unless it would put you off coming back.
    output_schema: *vote
