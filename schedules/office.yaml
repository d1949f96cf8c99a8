# Zones, windows, shared settings, and one event that starts another.
app: examples

defaults:
  timezone: Europe/Berlin
  timeout: 10m

events:
  - name: disk-report
    description: Reports free space on working days
    command: df -h .
    frequency: weekdays()->dailyAt('08:30')
    catch_up: 4h
    then_run: report-sent

  - name: report-sent
    command: echo "the report for $SCHED_SLOT is done"
    frequency: never

  - name: night-watch
    command: uname -a
    cron: "*/30 * * * *"
    between: ["22:00", "06:00"]

  - name: month-end
    description: On the last working day of each month
    command: date
    cron: "0 18 LW * *"
    retries: 2
