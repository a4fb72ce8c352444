//! A kernel's `printf`. As in CUDA, the host's C library formats each conversion.

use std::ffi::{CString, c_int};
use std::ptr::with_exposed_provenance;

use super::system::c_string;

/// Prints to C's `stdout`, so the text keeps its order with the program's own. Returns the number of
/// arguments used, or -1 for a null format.
///
/// # Safety
///
/// `format` must be null or a C string, and `arguments` must hold what it names.
pub(super) unsafe fn print(format: u64, arguments: u64) -> i32 {
    if format == 0 {
        return -1;
    }
    let mut arguments = Arguments {
        next: arguments as usize,
        used: 0,
    };
    // SAFETY: passed on from the caller. The precision keeps `printf` within `text`.
    unsafe {
        let text = render(c_string(format), &mut arguments);
        libc::printf(
            c"%.*s".as_ptr(),
            c_int::try_from(text.len()).unwrap_or(c_int::MAX),
            text.as_ptr(),
        );
    }
    arguments.used
}

/// Values packed one after another, each aligned to its size.
struct Arguments {
    next: usize,
    used: i32,
}

impl Arguments {
    /// # Safety
    ///
    /// The next value must be a `T`.
    unsafe fn take<T>(&mut self) -> T {
        let address = self.next.next_multiple_of(size_of::<T>());
        (self.next, self.used) = (address + size_of::<T>(), self.used + 1);
        // SAFETY: passed on from the caller.
        unsafe { with_exposed_provenance::<T>(address).read() }
    }
}

/// Appends what `snprintf` makes of one conversion and its value.
macro_rules! convert {
    ($text:expr, $specification:expr, $value:expr) => {{
        let (specification, value) = (CString::new($specification).unwrap_or_default(), $value);
        let length =
            libc::snprintf(std::ptr::null_mut(), 0, specification.as_ptr(), value).max(0) as usize;
        let mut buffer = vec![0u8; length + 1];
        libc::snprintf(
            buffer.as_mut_ptr().cast(),
            buffer.len(),
            specification.as_ptr(),
            value,
        );
        $text.extend(&buffer[..length]);
    }};
}

/// A conversion that CUDA does not have, such as `%n`, is printed as written.
///
/// # Safety
///
/// `arguments` must hold what `format` names.
unsafe fn render(mut format: &[u8], arguments: &mut Arguments) -> Vec<u8> {
    let mut text = Vec::new();
    while let Some(percent) = format.iter().position(|byte| *byte == b'%') {
        text.extend(&format[..percent]);
        format = &format[percent..];
        let Some(last) =
            (1..format.len()).find(|i| !b"-+ #0123456789.*hlzjt".contains(&format[*i]))
        else {
            break;
        };
        let (written, conversion) = (&format[..=last], format[last]);
        format = &format[last + 1..];

        // Rebuilt with the length that matches the value that is passed.
        let mut specification = Vec::new();
        for byte in written[..last]
            .iter()
            .filter(|byte| !byte.is_ascii_alphabetic())
        {
            if *byte != b'*' {
                specification.push(*byte);
                continue;
            }
            // SAFETY: a `*` names an int.
            match unsafe { arguments.take::<c_int>() } {
                // A negative precision is as if there were none.
                ..0 if specification.ends_with(b".") => drop(specification.pop()),
                number => specification.extend(number.to_string().bytes()),
            }
        }
        let with = |length: &[u8]| [&specification, length, &[conversion]].concat();
        let is_long = written[..last].iter().any(|byte| b"lzjt".contains(byte));
        let shorts = written.iter().filter(|byte| **byte == b'h').count().min(2);
        // SAFETY: each value is read, and passed to `snprintf`, as the type that its conversion names.
        unsafe {
            match conversion {
                b'%' => text.push(b'%'),
                b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if is_long => {
                    convert!(text, with(b"ll"), arguments.take::<i64>())
                }
                b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => {
                    convert!(text, with(&b"hh"[..shorts]), arguments.take::<c_int>())
                }
                b'c' => convert!(text, with(b""), arguments.take::<c_int>()),
                b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                    convert!(text, with(b""), arguments.take::<f64>())
                }
                b'p' | b's' => convert!(text, with(b""), arguments.take::<*const u8>()),
                _ => text.extend(written),
            }
        }
    }
    text.extend(format);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_at_their_own_alignment() {
        let name = c"troika".as_ptr().expose_provenance() as u64;
        let packed: [u64; 6] = [
            -7i32 as u32 as u64,
            2.5f64.to_bits(),
            1 << 40,
            0x1ff << 32 | 0x41,
            3,
            name,
        ];
        let mut arguments = Arguments {
            next: packed.as_ptr().expose_provenance(),
            used: 0,
        };

        // SAFETY: `packed` holds what the format names.
        let text = unsafe { render(b"%4d|%.2f|%zu|%c|%hhx|%.*s|100%%|%n|%", &mut arguments) };

        assert_eq!(
            String::from_utf8(text).unwrap(),
            "  -7|2.50|1099511627776|A|ff|tro|100%|%n|%"
        );
        assert_eq!(arguments.used, 7);
    }
}
