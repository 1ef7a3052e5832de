# Exported by lobster-nb (format 1, checksum 49ce0058fbc0). Edit the cell, not this file.
# Tested by report.scenarios.yaml.
name: report
steps:
  - {id: total, run: shop total}
  - {id: write, run: "cat - in/orders.csv >report.txt", stdin: $total.stdout}
  - {id: review, approval: "Send the report?"}
  - {id: send, run: "mailer send <report.txt && rm in/orders.csv", when: $review.approved}
