# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: each stage works on the last one's output
    input: "Add CSV export\nRename a variable"
    agents:
      release-notes.sift: [{ sent: { input: { contains: Rename a variable } }, output: Add CSV export }]
      release-notes.write: [{ sent: Add CSV export, output: "New: tables export as CSV." }]
      release-notes.wrap: [{ sent: "New: tables export as CSV.", output: "New: tables export\nas CSV." }]
    expect:
      output: "New: tables export\nas CSV."

  - name: a stage that keeps failing ends the pipeline
    agents:
      release-notes.sift: [Add CSV export]
      release-notes.write: [{ error: overloaded, repeat: true }]
    expect:
      error: "sequential agent release-notes: write: overloaded"
