//! The children that a plan starts with `ask` and `compute`.
//!
//! What they read is a stranger's, and so is the way in which they fail. The plan is therefore told only
//! that one failed, and that is counted with all else that it learns.

use std::sync::Arc;

use lazaret_core::{Answer, Code, Failure, Rejection, excerpt, json, revealed, schema};
use lazaret_engine::blocking;
use serde_json::{Value, json};

use super::as_tool::run_together;
use super::supervisor::CheckedChild;
use crate::policy::{Child, ChildKey, Grant, Helper};
use crate::report::{RecoverableError, host_failed};
use crate::run::Run;

type Reply = Result<String, RecoverableError>;

/// A child's grant and its request, or why it cannot be made. That depends only on what the plan wrote.
type Prepared = Result<(Grant, Child), RecoverableError>;

/// Starts a child with a model and no tools for each question, its data and its schema.
pub(crate) async fn ask(
    parent: &Arc<Run>,
    questions: Vec<[String; 3]>,
) -> Result<Vec<Reply>, Failure> {
    let run = parent.clone();
    // Compiling a schema blocks.
    let preparing = blocking(move || questions.iter().map(|it| question(&run, it)).collect());
    let price = |grant: &Grant| revealed::value_or_failure(grant.output.for_parent().bits());
    let receive = |child: &Run, answer: &Answer| {
        parent.receive(answer.output(), child.grant.output.for_parent(), &child.output_provenance())
    };
    start_all(parent, preparing.await.map_err(|_| host_failed())?, price, receive).await
}

/// Starts a child with no imports for each piece of source and its values. Each result is one handle.
pub(crate) async fn compute(
    parent: &Arc<Run>,
    pieces: Vec<[String; 2]>,
) -> Result<Vec<Reply>, Failure> {
    let prepare = |[source, values]: [String; 2]| {
        let file = parent.state().plan_file.clone();
        let grant = Helper::Compute(source, file).grant(&parent.grant, parent.policy());
        Ok((grant.map_err(|_| host_failed())?, request(parse(&values, "compute")?, Vec::new())))
    };
    let receive = |child: &Run, answer: &Answer| {
        // Parsed JSON takes many times the memory of its text, and nothing asks for this output again.
        child.state().outcome = Some(Ok(Answer::from_stored(Value::Null, Vec::new())));
        parent.seal_whole(answer.output(), child.output_provenance())
    };
    let prepared = pieces.into_iter().map(prepare).collect();
    start_all(parent, prepared, |_| revealed::SUCCESS_OR_FAILURE, receive).await
}

fn question(parent: &Run, [text, data, schema]: &[String; 3]) -> Prepared {
    let refused = |detail: String| RecoverableError {
        failure: Failure::new(Code::InvalidInput, "the schema for `ask` is not valid"),
        words: format!("the schema for `ask` is not valid: {}", excerpt(&detail)),
    };
    let schema = schema::from_agent(schema).map_err(|error| refused(error.to_string()))?;
    let grant = Helper::Ask(Some(schema)).grant(&parent.grant, parent.policy());
    let (mut data, mut documents) = (parse(data, "ask")?, Vec::new());
    take_documents(parent, &mut data, &mut documents);
    let input = json!({"data": data, "question": text});
    Ok((grant.map_err(|error| refused(error.to_string()))?, request(input, documents)))
}

/// Moves the handles of documents out of `data`. A model gets those as documents, with their pictures, and
/// quotations are looked for in them.
fn take_documents(parent: &Run, data: &mut Value, documents: &mut Vec<Value>) {
    match data {
        Value::Array(items) => {
            items.iter_mut().for_each(|it| take_documents(parent, it, documents))
        }
        Value::Object(members) => {
            members.values_mut().for_each(|it| take_documents(parent, it, documents));
        }
        Value::String(handle) if parent.sealed_document(handle).is_some() => {
            let index = documents.iter().position(|it| it == data).unwrap_or(documents.len());
            let handle = std::mem::replace(data, format!("[Document {index}]").into());
            documents.extend((index == documents.len()).then_some(handle));
        }
        _ => {}
    }
}

fn request(input: Value, documents: Vec<Value>) -> Child {
    Child { documents: Some(documents), place: ChildKey::InTurn(0), ..Child::default() }
        .input(input)
}

fn parse(text: &str, function: &str) -> Result<Value, RecoverableError> {
    json::parse(text)
        .map_err(|error| RecoverableError::of_arguments(Rejection::from(error), function))
}

async fn start_all(
    parent: &Arc<Run>,
    prepared: Vec<Prepared>,
    price: impl Fn(&Grant) -> f64,
    receive: impl Fn(&Run, &Answer) -> Result<Value, Failure>,
) -> Result<Vec<Reply>, Failure> {
    // A request that could not be made has no price, since the plan learns nothing from its refusal.
    let priced = |(grant, _): &(Grant, Child)| (price(grant), grant.name().clone());
    let prices = Vec::from_iter(prepared.iter().map(|it| it.as_ref().ok().map(priced)));
    let check =
        |(grant, request)| CheckedChild::new(parent, &request, grant, None).unless_refused();
    let group = prepared.into_iter().map(|it| it.and_then(check)).collect();

    let mut replies = Vec::new();
    for (ended, priced) in run_together(parent, group).await?.into_iter().zip(prices) {
        replies.push(match (ended, priced) {
            (Ok((child, answer)), Some((price, _))) => {
                if child.output_provenance().taint().is_some() {
                    parent.learn(price);
                }
                Ok(receive(&child, &answer)?.to_string())
            }
            (Err(RecoverableError { mut failure, .. }), Some((price, name))) => {
                parent.learn(price);
                failure.code = Code::ChildFailed;
                Err(RecoverableError { failure, words: format!("`{name}` gave no answer") })
            }
            (refused, None) => Err(refused.err().ok_or_else(host_failed)?),
        });
    }
    Ok(replies)
}
