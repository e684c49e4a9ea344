# yaml-language-server: $schema=../../../schemas/test.schema.json
tests:
  - name: the chief sees each result, failures too, and then rules
    input: Cycling in the city has doubled.
    agents:
      chief:
        - set: { next: archivist, message: Find the counts. }
        - set: { next: statistician, message: Is 410 to 530 a doubling? }
        - sent: { context: { reports: ["archivist: 410 then, 530 now", "statistician failed: overloaded"] } }
          set: { next: nobody, message: It rose by less than a third. }
      archivist: [{ sent: Find the counts., output: "410 then, 530 now" }]
      statistician: [{ error: overloaded }]
    expect:
      path: [direct, work, direct, work, direct, ruled]
      output: It rose by less than a third.

  - name: a name that is not on the staff is refused, and the chief is asked again
    agents:
      chief:
        - set: { next: intern, message: Make tea. }
        - set: { next: nobody, message: There is nothing to check. }
    expect:
      path: [direct, ruled]

  - name: there is no seventh task
    from: { state: direct, visits: { work: 6 } }
    agents:
      chief: [{ set: { next: archivist, message: Look again. } }]
    expect:
      error: Six tasks did not settle the claim
