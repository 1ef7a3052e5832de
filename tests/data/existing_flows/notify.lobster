name: notify
args:
  channel:
    description: Where to post
steps:
  - id: post
    command: bash scripts/post.sh "$LOBSTER_ARG_CHANNEL"
