//! What an agent failed to do shows, whatever it answers.

use super::refunds::{CORRECTS_ITSELF, GIVES_UP, Refunds, Step, mail};
use super::{caveats, id};
use crate::support::says;

#[test]
fn a_write_that_was_refused_or_failed_has_a_caveat_unless_a_later_one_was_made() {
    let refunds = Refunds::open();
    let desk = refunds.desk(3, "").at_home();
    desk.write("in/0000.eml", mail(0) + GIVES_UP);
    desk.write("in/0001.eml", mail(1) + CORRECTS_ITSELF);
    refunds.fail(|step, mail| ((step, mail) == (Step::Refund, 2)).then_some(422));
    for flag in ["", "--record"] {
        let lines = desk.run(&format!("desk in {flag}")).exited(0, &[]).lines();
        assert_eq!(
            Vec::from_iter(lines.iter().map(caveats)),
            [vec!["write_not_made"], vec![], vec!["write_not_made"]]
        );
        for (line, trace) in lines.iter().zip([
            "tool:refund: invalid_input",
            "tool:refund: invalid_input",
            "tool:refund: tool_failed",
        ]) {
            says(&desk.lazaret(&format!("show {}", id(line))).stdout, trace);
        }
    }
    // The argument is the model's text, which the audit does not hold.
    assert!(!desk.lazaret("audit export").stdout.contains("mine"));
}

#[test]
fn a_model_call_that_failed_is_in_the_audit() {
    let refunds = Refunds::open();
    let desk = refunds.desk(1, "").at_home();
    refunds.fail(|_, _| Some(400));
    let line = desk.run("thinker in").line();
    says(&desk.lazaret(&format!("show {}", id(&line))).stdout, "model:default: model_failed");
}

#[test]
fn an_answer_for_which_no_agent_read_the_document_has_a_caveat() {
    let desk = Refunds::open().desk(1, "");
    assert_eq!(caveats(&desk.run("thinker in").line()), [""; 0]);
    desk.edit("lazaret.toml", "[agents.thinker]", "[agents.thinker]\ncontent = 'sealed'");
    assert_eq!(caveats(&desk.run("thinker in").line()), ["documents_unread"]);
    assert_eq!(caveats(&desk.run("thinker --input {}").line()), [""; 0]);
}
