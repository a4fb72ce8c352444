//! A module's code as the program gave it, and the PTX inside.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;
use troika_ptx::{ImageError, ParseError, ir};

use crate::Code;

/// Why an image gives no PTX.
#[derive(Debug, thiserror::Error)]
pub enum PtxError {
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Parse(#[from] ParseError),
}

type Parsed = Result<Arc<ir::Module>, Arc<PtxError>>;

/// A fatbin, a cubin, or PTX text with its closing NUL.
#[derive(Debug)]
pub struct Image {
    bytes: Cow<'static, [u8]>,
    origin: Option<usize>,
    parsed: Mutex<Vec<(u32, Parsed)>>,
}

impl Image {
    pub fn owned(bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self {
            bytes: bytes.into(),
            origin: None,
            parsed: Mutex::default(),
        })
    }

    /// Code that the program keeps in place while it is loaded. `origin` is the
    /// pointer that it gave, which may be a wrapper that lists more code.
    pub fn preserved(bytes: &'static [u8], origin: usize) -> Arc<Self> {
        Arc::new(Self {
            bytes: bytes.into(),
            origin: Some(origin),
            parsed: Mutex::default(),
        })
    }

    /// The length of the fatbin or cubin whose bytes `read(offset, length)` gives; `None` for text.
    pub fn size(read: impl FnMut(usize, usize) -> Vec<u8>) -> crate::Result<Option<usize>> {
        troika_ptx::image_size(read).map_err(|cause| {
            Code::INVALID_IMAGE.because(format!("{cause}.\nRebuild it with nvcc."))
        })
    }

    pub(crate) fn from_ptx(module: &ir::Module) -> Arc<Self> {
        Self::owned(format!("{module}\0").into_bytes())
    }

    /// The pointer to give a vendor's driver, valid while the image lives.
    pub fn address(&self) -> usize {
        self.origin.unwrap_or(self.bytes.as_ptr() as usize)
    }

    /// The newest PTX that a device of `compute_capability` can run, parsed on first use.
    pub fn ptx(&self, compute_capability: u32) -> Parsed {
        let mut parsed = self.parsed.lock();
        if let Some((_, known)) = parsed.iter().find(|(cc, _)| *cc == compute_capability) {
            return known.clone();
        }
        let parse = || -> Result<_, PtxError> {
            let text = troika_ptx::extract_ptx(&self.bytes, compute_capability)?;
            Ok(troika_ptx::parse(&text)?)
        };
        let module = parse().map(Arc::new).map_err(Arc::new);
        parsed.push((compute_capability, module.clone()));
        module
    }
}
