# Names that are keywords, and text that is syntax, in Mermaid, DOT or XML.
fsm:
  name: digraph
  initialState: end
  states:
    end:
      call: node
      transitions:
        - toState: graph
          guards:
            - |
              input == "a<b" &&
                input != '|x| --> y'
        - { toState: default, guards: ["-1 > size(input) * 2 * 3"] }
        - { toState: _style_, guards: ["input == 'go direction TB'"] }
        - { toState: end, guards: ["input == 'style a:#f00;'"] }
        - { toState: 1-o, after: 1500ms }
    graph:   { terminal: true, fail: "</text><script>a</script>\r\n\"q\" 'r' &amp; #35; `c` ]]> \\N \\" }
    default: { terminal: true, fail: "bell\a \e[0m \u202ertl\t.\n承認されるまで待ってください、承認されるまで" }
    _style_: { terminal: true, fail: "%%{init: {}}%%\n$$x$$ fa:fa-car **b** _i_\n1. [l](u) ~~s~~ a_b; \\n" }
    1-o:     { terminal: true }
