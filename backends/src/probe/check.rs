//! The child's side: write over a link and verify, in every way that it will be used.

use troika_core::backend::Backend;
use troika_core::{Code, Result};
use troika_topology::uuid_text;

use super::child::say;
use super::end::{BYTES, End, carries};
use super::{Message, Speeds, Verdict, memory};

/// Tries the pairs in `request`, or the virtual memory of its one device, and tells the parent as it goes.
pub fn serve(backends: &[Box<dyn Backend>], request: &str) {
    let find =
        |uuid: &str| (backends.iter()).find(|backend| uuid_text(backend.identity().uuid) == uuid);
    let open = |uuid: &str| {
        let backend = find(uuid).ok_or_else(|| {
            Code::INVALID_DEVICE.because(format!("its process does not see {uuid}"))
        })?;
        let id = &backend.identity().id;
        End::open(&**backend).map_err(|error| {
            error
                .code
                .because(format!("{id} fails by itself ({error})"))
        })
    };
    if let Some(backend) = find(request) {
        return memory::serve(&**backend);
    }
    for (a, b) in request.split(',').filter_map(|pair| pair.split_once('+')) {
        match open(a).and_then(|a| Ok((a, open(b)?))) {
            Ok((a, b)) => {
                say(&Message::Touching);
                let speeds = check(&a, &b).map_err(|error| error.to_string());
                say(&Message::Done(
                    speeds.map_or_else(Verdict::Failed, Verdict::Passed),
                ));
            }
            Err(error) => say(&Message::Done(Verdict::Untested(error.to_string()))),
        }
    }
}

type Method = fn(&End, u64, u64) -> Result<()>;

fn check(a: &End, b: &End) -> Result<[Speeds; 2]> {
    for (end, peer) in [(a, b), (b, a)] {
        end.context
            .access_peer(&*peer.context, true)
            .map_err(|error| {
                let (end, peer) = (&end.id, &peer.id);
                error
                    .code
                    .because(format!("{end} cannot enable access to {peer} ({error})"))
            })?;
    }
    let methods: [(_, Method); 2] = [
        ("copy", |end, from, to| end.copy(from, to, BYTES)),
        ("kernel", End::launch),
    ];
    let mut seed = 0;
    for (name, method) in methods {
        for (mover, from, to) in [(a, a, b), (a, b, a), (b, b, a), (b, a, b)] {
            seed += 1;
            say(&Message::Touching);
            let outcome = carries(from, to, seed, || method(mover, from.source, to.target));
            let trouble = match outcome {
                Ok(true) => continue,
                Ok(false) => "corrupted data".to_owned(),
                Err(error) => format!("failed ({error})"),
            };
            let (mover, from, to) = (&mover.id, &from.id, &to.id);
            let cause = format!("a {name} by {mover}, from {from} to {to}, {trouble}");
            return Err(Code::PEER_ACCESS_UNSUPPORTED.because(cause));
        }
    }
    Ok([a.speeds(b)?, b.speeds(a)?])
}
