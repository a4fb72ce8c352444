//! The speed of a link, from timed copies.

use std::time::{Duration, Instant};

use troika_core::Result;
use troika_topology::Limit;

/// After this long, one more try is not worth the wait.
const PATIENCE: Duration = Duration::from_millis(200);

/// The best of a few tries. `copy` moves that many bytes and waits for them, so
/// the latency includes one call and one synchronisation.
pub fn measure(bytes: u64, copy: impl Fn(u64) -> Result<()>) -> Result<Limit> {
    let best = |bytes, tries| -> Result<Duration> {
        let (first, mut best) = (Instant::now(), Duration::MAX);
        for done in 1..=tries {
            let start = Instant::now();
            copy(bytes)?;
            best = best.min(start.elapsed());
            // The first try pays for page faults and staging buffers.
            if done > 1 && first.elapsed() > PATIENCE {
                break;
            }
        }
        Ok(best)
    };
    Ok(Limit {
        bytes_per_second: bytes as f64 / best(bytes, 4)?.as_secs_f64(),
        latency: best(bytes.min(8), 32)?,
    })
}
