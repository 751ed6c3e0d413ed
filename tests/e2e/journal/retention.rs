//! `lazaret erase` and `lazaret prune`.

use super::{Office, Shop, id, paying};
use crate::support::{Desk, column, says};

const BENS: &str = "From: ben@example.com\nSubject: Door\n\nThe code of my door is 4471.\n";

#[test]
fn erasing_takes_the_content_out_of_the_file_and_leaves_the_chain() {
    let shop = Shop::open();
    let office = Office::of(&shop, "approval = 'always'", &paying());
    std::fs::write(office.0.path("ben.eml"), BENS).unwrap();
    let anas = [office.record().line(), office.ask("run triage a.eml --record").line()];
    let bens = office.ask("run triage ben.eml --record").line();
    // The log outlives a process while another has the journal open.
    let other = rusqlite::Connection::open(office.journal()).unwrap();
    other.execute_batch("SELECT count(*) FROM entries").unwrap();
    let head = office.ask("audit verify --json").line()["head"].take();
    let words = ["refund order 55107", "ana@example.com", "customer's own words", "a.eml"];
    assert!(words.iter().all(|words| office.holds(words)));

    assert_eq!(office.ask("erase --document a.eml").stdout.lines().count(), 2);
    assert!(!words.iter().any(|words| office.holds(words)));
    for (line, command) in anas.iter().zip(["resume", "replay"]) {
        office.ask(&format!("{command} {}", id(line))).refused(&["has had its content erased"]);
        assert_eq!(
            (&office.show(line)["content"], &office.show(line)["spend"]),
            (&"erased".into(), &line["spend"])
        );
    }
    says(&office.ask("approvals").stdout, "No call waits");
    says(&office.ask("erase --document a.eml").stdout, "No recorded run has that document");
    assert_eq!(office.ask(&format!("replay {}", id(&bens))).line(), bens);

    says(&office.ask(&format!("erase {}", id(&bens))).stdout, "Erased");
    assert!(
        !office.holds("my door is 4471") && office.journal().metadata().unwrap().len() < 200_000
    );
    assert_eq!(office.ask(&format!("audit verify --head {}", head.as_str().unwrap())).code, 0);
}

#[test]
fn pruning_removes_old_runs_and_the_chain_goes_on() {
    let office = Office::new(Desk::new().with("ben.eml", BENS));
    let head = || office.ask("audit verify --json").line()["head"].as_str().unwrap().to_owned();
    office.ask("run triage ben.eml --record");
    let pruned_head = head();
    office.ask("run triage a.eml");
    let (between, kept_head) = (jiff::Timestamp::now(), head());
    let newer = office.ask("run triage a.eml --record").line();

    says(&office.ask("prune --before 30d").stdout, "Removed 0 runs");
    says(&office.ask(&format!("prune --before {between}")).stdout, "Removed 2 runs");
    assert_eq!(column(&office.runs(""), "/run"), [id(&newer)]);
    assert!(!office.holds("my door is 4471"));
    assert_eq!(office.ask(&format!("replay {}", id(&newer))).line(), newer);
    assert_eq!(office.ask(&format!("audit verify --head {kept_head}")).code, 0);
    says(&office.ask(&format!("audit verify --head {pruned_head}")).stdout, "were pruned");

    says(&office.ask("prune --before 0s").stdout, "Removed 1 run.");
    office.ask("run triage a.eml");
    office.verifies();
    office.sql("DELETE FROM entries WHERE tree IS NULL");
    assert_eq!(office.ask("audit verify").code, 1);
}
