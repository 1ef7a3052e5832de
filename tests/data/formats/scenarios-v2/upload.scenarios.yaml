version: 2
workflow: upload.lobster
scenarios:
  - name: values that vary
    calls:
      - {step: send, command: upload --keep __ANY__/tmp.__ANY__ job-__ANY__}
    expect: {status: ok, output: [__ANY__]}
