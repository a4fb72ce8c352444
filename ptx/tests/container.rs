//! Finding the PTX in what a program hands to the driver.

mod fatbin;
mod toolchain;

use proptest::prelude::*;
use troika_ptx::{ImageError, extract_ptx, image_size};

const SOURCE: &str =
    "extern \"C\" __global__ void fill(int *p) { __shared__ int s[9000]; s[*p] = 1; *p = s[7]; }";

/// Panics on a read past the end, as the driver would crash on one.
fn size_of(image: &[u8]) -> Result<Option<usize>, ImageError> {
    image_size(|offset, len| image[offset..offset + len].to_vec())
}

/// A fatbin of one LZ4 entry for sm_75 that claims to unpack to `size` bytes.
fn lz4_fatbin(text: &str, size: u64) -> Vec<u8> {
    let packed = lz4_flex::block::compress(text.as_bytes());
    fatbin::of_one_entry(&packed, 0x2000, size)
}

#[test]
fn text_is_never_read_past_its_nul() {
    for text in [&b"\0"[..], b"P\0", b"\x7fE\0", b".version\0"] {
        assert_eq!(size_of(text), Ok(None));
    }
}

#[test]
fn text_is_checked_against_the_device() {
    let text = b".version 8.0\n.target sm_90a\n\0junk";

    assert_eq!(
        extract_ptx(text, 90).unwrap(),
        ".version 8.0\n.target sm_90a\n"
    );
    assert_eq!(
        extract_ptx(text, 80),
        Err(ImageError::TooNew { lowest: 90 })
    );
    assert!(matches!(
        extract_ptx(b"hello", 80),
        Err(ImageError::NotPtx(_))
    ));
}

#[test]
fn a_false_unpacked_size_is_refused() {
    assert_eq!(extract_ptx(&lz4_fatbin("text", 4), 80).unwrap(), "text");
    assert_eq!(
        extract_ptx(&lz4_fatbin("text", 1 << 40), 80),
        Err(ImageError::TooMuchCode(1 << 40))
    );
    for size in [3, 1 << 29] {
        assert!(matches!(
            extract_ptx(&lz4_fatbin("text", size), 80),
            Err(ImageError::Compression(_))
        ));
    }
}

#[test]
fn the_newest_ptx_that_fits_is_taken_from_nvccs_fatbins() {
    for nvcc in toolchain::nvccs() {
        for compression in ["-Xfatbin=-compress-all", "--no-compress"] {
            let targets =
                [75, 80, 90].map(|sm| format!("-gencode=arch=compute_{sm},code=compute_{sm}"));
            let image = toolchain::build(
                &nvcc,
                &[
                    "-fatbin",
                    compression,
                    &targets[0],
                    &targets[1],
                    &targets[2],
                ],
                "a.cu",
                SOURCE,
            );

            assert_eq!(size_of(&image), Ok(Some(image.len())));
            let module = troika_ptx::parse(&extract_ptx(&image, 86).unwrap()).unwrap();
            assert_eq!(
                (module.target.sm, module.kernel_names().next()),
                (80, Some("fill"))
            );
            assert_eq!(
                extract_ptx(&image, 70),
                Err(ImageError::TooNew { lowest: 75 })
            );
        }
    }
}

#[test]
fn machine_code_alone_is_named() {
    for nvcc in toolchain::nvccs() {
        for kind in ["-fatbin", "-cubin"] {
            let image = toolchain::build(
                &nvcc,
                &[kind, "-gencode=arch=compute_90,code=sm_90"],
                "a.cu",
                SOURCE,
            );

            assert_eq!(size_of(&image), Ok(Some(image.len())));
            let error = extract_ptx(&image, 90).unwrap_err();
            assert_eq!(
                error.to_string(),
                "the module has machine code for sm_90 but no PTX"
            );
        }
    }
}

proptest! {
    #[test]
    fn a_damaged_fatbin_gives_an_error_or_bounded_text(at in 0..90usize, byte: u8, cut in 0..3usize) {
        let mut image = lz4_fatbin("0123456789abcdef", 16);
        image[at] = byte;
        image.truncate(image.len() - cut);
        match extract_ptx(&image, 80) {
            Ok(text) => prop_assert!(text.chars().count() <= image.len()),
            Err(error) => prop_assert!(error.to_string().starts_with("the module")),
        }
    }
}
