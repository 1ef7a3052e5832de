name: nightly
steps:
  - id: fetch
    run: |
      set -e
      tmp=$(mktemp)
      trap 'rm -f "$tmp"' EXIT
      curl -fsS -o "$tmp" https://feeds.shop.test/stock.csv
      mkdir -p data && cp "$tmp" data/stock.csv
  - id: report
    run: |
      set -e
      mkdir -p reports
      out="reports/sold-out-$(date +%F).txt"
      cat >"$out" <<END
      Sold out on $(date +%F):
      $(awk -F, 'NR > 1 && $2 == 0 { print $1 }' data/stock.csv)
      END
      cat "$out"
  - id: review
    approval: Send this report, and clear the logs?
    stdin: $report.stdout
    pipeline: head
  - id: send
    run: find logs -name '*.log' -delete && mailer send --to stock@shop.test
    stdin: $report.stdout
    when: $review.approved
