# yaml-language-server: $schema=../../../schemas/definition.schema.json
#
# Sequential pipeline: each stage is sent the output of the one before. The input is a commit log.
x-model: &model { provider: anthropic }

agents:
  - id: release-notes
    type: sequential
    sub_agents:
      - id: sift
        type: react
        model: *model
        system_prompt: From this commit log, keep only the changes that a user would notice, one a line.
      - id: write
        type: react
        model: *model
        system_prompt: Turn these changes into release notes, under the headings New and Fixed.
        retry: { attempts: 3 }
      - id: wrap
        type: command
        command: [fold, -s, -w, "72"]
