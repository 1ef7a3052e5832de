name: tally
steps:
  - {id: fetch, run: orders list}
  - {id: save, run: grep total > tally.json, stdin: $fetch.stdout}
  - {id: review, approval: Send it?, stdin: $fetch.json}
  - {id: send, run: mailer send < tally.json, when: $review.approved}
