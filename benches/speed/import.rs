//! Importing a large crontab.

use std::process::Stdio;

use crate::measure::Target::AtMost;
use crate::measure::{Project, Table, idle_cron, interleaved, time};

pub fn run(table: &mut Table) {
    let project = Project::new(0, |_| Vec::new());
    let job = |number| {
        format!(
            "{} cd /srv/site-{number} && ./bin/report --day $(date +\\%F) >> report.log 2>&1\n",
            idle_cron(number)
        )
    };
    let jobs: String = (0..9998).map(job).collect();
    std::fs::write(project.path("crontab"), format!("MAILTO=ops@example.com\nPATH=/usr/bin:/bin\n{jobs}"))
        .unwrap();
    let import = || {
        let mut import = project.sched(&["import", "crontab", "crontab"]);
        // It warns of each missing folder.
        import.stderr(Stdio::null());
        time(import)
    };
    let [cost] = interleaved(9, [&import]);
    table.check("Importing a crontab of 10,000 lines", cost, "ms", AtMost(500.0));
}
