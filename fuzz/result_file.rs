//! `--resume`: a result file and its `FILE.resume`. The first is CSV unless it starts with `{`.

use std::sync::LazyLock;

use clap::{Args, FromArgMatches};
use lazaret::{Config, Runtime, Size, Task};

use crate::args::RunArgs;
use crate::output::Totals;
use crate::resume::{ResultFile, sidecar_path};
use crate::{in_project, joined, parts, project_file, scratch};

static JOB: LazyLock<(Runtime, Task)> = LazyLock::new(|| {
    let runtime = Runtime::new(Config::default().without_journal()).unwrap();
    let schema = in_project("tests/released/0.1/desk/schemas/claim.json");
    let task = runtime.task("extract").unwrap().output_schema_file(schema).unwrap();
    (runtime, task)
});

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let batch = |name: &str| {
        let path = format!("tests/released/0.1/desk/batch.{name}");
        let sidecar = project_file(&format!("{path}.resume"));
        let first_line = sidecar.iter().position(|&byte| byte == b'\n').unwrap();
        (project_file(&path), sidecar[first_line + 1..].to_vec())
    };
    let newer = br#"{"result":{"source":"a","run":"01a2bff5-524f-7284-84d0-faf19658826e","agent":"x","status":"failed","error":{"code":"trap","message":"m"},"untrusted":[],"caveats":[],"spend":{"fuel":1,"cost_micros":0,"model_calls":1,"tool_calls":0}},"note":{"rerun":"on_request","content":"unreadable"}}
{"row":"01a2bff5-524f-7284-84d0-faf19658826f","note":{"is_resumable":true,"rerun":"always"}}
{"retried":"01a2bff5-524f-7284-84d0-faf19658826f"}
{"result":{"source":"b","run":"01a2bff5-524f-7284-84d0-faf19658826d","status":"sent"}}
"#;
    let both = |(rows, sidecar): (Vec<u8>, Vec<u8>)| {
        [joined(&rows, &sidecar), joined(&rows, &[&sidecar, &newer[..]].concat())]
    };
    ["csv", "jsonl"].map(batch).map(both).concat()
}

pub(crate) fn check(data: &[u8]) {
    let ((rows, sidecar), (runtime, task)) = (parts(data), &*JOB);
    let path = scratch(if rows.starts_with(b"{") { "out.jsonl" } else { "out.csv" });
    let first_line = format!("{{\"format\":1,\"task\":\"{}\"}}\n", task.fingerprint());
    std::fs::write(&path, rows).unwrap();
    std::fs::write(sidecar_path(&path), [first_line.as_bytes(), sidecar].concat()).unwrap();
    let words = ["run", "extract", "--resume", "--out", path.to_str().unwrap()];
    let matches = RunArgs::augment_args(clap::Command::new("run")).get_matches_from(words);
    let args = RunArgs::from_arg_matches(&matches).unwrap();

    let Ok((mut file, planner)) = ResultFile::open(&path, runtime, task, &args) else {
        return assert!(
            std::fs::read(&path).unwrap().starts_with(rows),
            "a refused file was changed"
        );
    };
    let (done, unanswered) = planner.rows();
    planner.pending(std::iter::empty(), Size(0)).for_each(drop);
    file.write_known(&mut Totals::after(done, unanswered)).unwrap();
    file.close().unwrap();
    let (_, again) =
        ResultFile::open(&path, runtime, task, &args).expect("it cannot read what it wrote");
    assert!(again.rows().0 > 0 || done == 0, "the rows were lost");
}
