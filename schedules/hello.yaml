# Harmless examples that run as they are: `sched run -v`, then `sched list` and `sched history`.
app: examples

events:
  - name: hello
    description: Says hello every minute
    command: echo "Hello from $SCHED_EVENT, due at $SCHED_SLOT"
    frequency: everyMinute()

  - name: greet
    description: Arguments reach the command exactly as written
    command: printf '%s\n'
    args: ["O'Brien & Sons", "$(not a command)"]
    cron: "* * * * *"

  - name: slow
    description: Runs detached, and never beside itself
    command: sleep 5; echo rested
    frequency: everyMinute()
    run_in_background: true
    without_overlapping: true
    timeout: 1m
