//! Arithmetic on JSON's numbers.
//!
//! CEL refuses `2 * 9.5`, because one number is whole and the other is not. JSON has one kind of
//! number, and a price of 20 must work wherever 19.99 does. So these functions replace the four operators.

use cel::common::ast::operators;
use cel::common::types::{CelDouble, CelInt, CelList, CelUInt, DYN_TYPE, INT_TYPE, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

use crate::values::Number;

type Operands<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Computed<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// The function that replaces an operator. No expression can spell its name.
pub(crate) fn replacement(operator: &str) -> Option<&'static str> {
    match operator {
        operators::ADD => Some("@add"),
        operators::SUBSTRACT => Some("@subtract"),
        operators::MULTIPLY => Some("@multiply"),
        operators::DIVIDE => Some("@divide"),
        _ => None,
    }
}

pub(crate) fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    let two = || vec![DYN_TYPE, DYN_TYPE];
    env.add_overload("@add", "json_add", two(), add)?;
    env.add_overload("@subtract", "json_subtract", two(), subtract)?;
    env.add_overload("@multiply", "json_multiply", two(), multiply)?;
    env.add_overload("@divide", "json_divide", two(), divide)?;
    // The library has these only for fractions.
    for name in ["math.ceil", "math.floor", "math.round", "math.trunc"] {
        env.add_overload(name, &format!("{name}_int"), vec![INT_TYPE], unchanged)?;
    }
    env.add_overload("sum", "sum_list", vec![LIST_TYPE], sum)?;
    env.add_member_overload("sum", "list_sum", LIST_TYPE, vec![], sum)
}

struct Operator {
    sign: &'static str,
    /// `None` if the result is not a whole number that fits in 64 bits.
    exact: fn(i64, i64) -> Option<i64>,
    inexact: fn(f64, f64) -> f64,
}

const ADD: Operator = Operator {
    sign: "+",
    exact: i64::checked_add,
    inexact: |a, b| rounded(a + b, a.abs().max(b.abs())),
};

fn add<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    // Strings and lists are joined as usual.
    if let [left, right] = operands.as_slice()
        && number(&**left).is_err()
        && let Some(adder) = left.as_adder()
    {
        return Ok(CowVal::Owned(adder.add(&**right)?.into_owned()));
    }
    ADD.apply_to(&operands)
}

fn subtract<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    Operator { sign: "-", exact: i64::checked_sub, inexact: |a, b| (ADD.inexact)(a, -b) }
        .apply_to(&operands)
}

fn multiply<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    Operator { sign: "*", exact: i64::checked_mul, inexact: |a, b| rounded(a * b, a * b) }
        .apply_to(&operands)
}

fn divide<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let exact = |a: i64, b| a.checked_div(b).filter(|_| a.checked_rem(b) == Some(0));
    Operator { sign: "/", exact, inexact: |a, b| rounded(a / b, a / b) }.apply_to(&operands)
}

fn unchanged<'b, 'v>(mut operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    operands.pop().ok_or_else(|| ExecutionError::invalid_argument_count(1, 0))
}

fn sum<'b, 'v>(operands: Operands<'b, 'v>) -> Computed<'b, 'v> {
    let list = operands.first().and_then(|list| list.downcast_ref::<CelList<'v>>());
    let items =
        list.ok_or_else(|| ExecutionError::function_error("sum", "it needs a list"))?.inner();
    let total =
        items.iter().try_fold(Number::Whole(0), |total, it| ADD.apply(total, number(&**it)?));
    Ok(CowVal::Owned(total?.into_val()))
}

impl Operator {
    fn apply_to<'b, 'v>(&self, operands: &[CowVal<'b, 'v>]) -> Computed<'b, 'v> {
        let [left, right] = operands else {
            return Err(ExecutionError::invalid_argument_count(2, operands.len()));
        };
        Ok(CowVal::Owned(self.apply(number(&**left)?, number(&**right)?)?.into_val()))
    }

    fn apply(&self, left: Number, right: Number) -> Result<Number, ExecutionError> {
        if let (Number::Whole(left), Number::Whole(right)) = (left, right)
            && let Some(exact) = (self.exact)(left, right)
        {
            return Ok(Number::Whole(exact));
        }
        let result =
            Some((self.inexact)(left.as_f64(), right.as_f64())).filter(|it| it.is_finite());
        let no_result = || ExecutionError::function_error(self.sign, "its result is not a number");
        result.map(Number::of).ok_or_else(no_result)
    }
}

/// Keeps as many decimals as a number of the size of `scale` has reliable ones, so that `0.1 + 0.2` is `0.3`.
fn rounded(number: f64, scale: f64) -> f64 {
    let whole_digits = (scale.abs().max(1.0).log10().floor() + 1.0) as usize;
    let decimals = (f64::DIGITS as usize).saturating_sub(whole_digits);
    format!("{number:.decimals$}").parse().unwrap_or(number)
}

fn number(value: &(dyn Val + '_)) -> Result<Number, ExecutionError> {
    let whole = || value.downcast_ref::<CelInt>().map(|it| Number::Whole(**it));
    let large = || value.downcast_ref::<CelUInt>().map(|it| Number::of(**it as f64));
    let other = || value.downcast_ref::<CelDouble>().map(|it| Number::of(**it));
    whole().or_else(other).or_else(large).ok_or_else(|| ExecutionError::UnexpectedType {
        got: value.get_type().name().to_owned(),
        want: "a number".to_owned(),
    })
}
