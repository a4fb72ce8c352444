//! Linking, judged by what the linked module says when it is printed and read again.

use troika_ptx::ir::{Datum, Module, Symbol};
use troika_ptx::{LinkError, check_defined, link, parse};

fn linked(inputs: &[&str]) -> Result<Module, LinkError> {
    let read = |text| {
        parse(&format!(
            ".version 8.0\n.target sm_80\n.address_size 64\n{text}"
        ))
    };
    let inputs: Vec<_> = inputs.iter().map(|text| read(text).unwrap()).collect();
    let module = parse(&link(&inputs)?.to_string()).unwrap();
    assert_eq!(module.unknown, [""; 0]);
    check_defined(&module).map(|()| module)
}

/// The first value of the variable that `pointer` starts by pointing to.
fn behind(module: &Module, pointer: &str) -> Datum {
    let pointer = module.variables.iter().find(|it| it.name == pointer);
    match pointer.unwrap().init[0] {
        Datum::Address {
            symbol: Symbol::Variable(id),
            ..
        } => module.variable(id).init[0],
        other => panic!("{other:?} is no variable's address"),
    }
}

#[test]
fn private_names_stay_apart_from_each_other_and_from_public_ones() {
    let module = linked(&[
        ".global .u32 x = 1; .visible .global .u64 first = generic(x);",
        ".global .u32 x = 2; .visible .global .u64 second = generic(x);",
        ".extern .global .u32 x; .visible .global .u64 third = generic(x);",
        ".visible .global .u32 x = 3;",
    ])
    .unwrap();
    let values = ["first", "second", "third"].map(|name| behind(&module, name));
    assert_eq!(values, [1, 2, 3].map(Datum::Int));
}

#[test]
fn a_strong_definition_beats_a_weak_one_in_either_order() {
    let weak = ".weak .global .u32 x = 1; .visible .global .u64 p = generic(x);";
    let strong = ".visible .global .u32 x = 2;";
    for inputs in [[weak, strong], [strong, weak]] {
        assert_eq!(behind(&linked(&inputs).unwrap(), "p"), Datum::Int(2));
    }
}

#[test]
fn inputs_must_agree_on_what_a_name_is() {
    let function = ".visible .func f(.param .u32 a) { ret; }";
    for other in [".extern .func f(.param .u64 a);", ".extern .global .u32 f;"] {
        assert_eq!(
            linked(&[function, other]).err(),
            Some(LinkError::Mismatch("f".into()))
        );
    }
    assert_eq!(
        linked(&[function, function]).err(),
        Some(LinkError::Duplicate("f".into()))
    );
}

#[test]
fn only_what_a_kernel_needs_has_to_be_defined() {
    let callers = ".extern .func missing(); .extern .shared .b8 dynamic[];
        .visible .func unused() { call missing; ret; }
        .visible .entry fine() { st.shared.u8 [dynamic], 1; ret; }";
    assert!(linked(&[callers]).is_ok());
    let user = ".extern .func unused(); .visible .entry k() { call unused; ret; }";
    let (kernel, name) = ("k".into(), "missing".into());
    assert_eq!(
        linked(&[callers, user]).err(),
        Some(LinkError::Undefined { kernel, name })
    );
}
