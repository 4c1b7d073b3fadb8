//! Writes a tensor's raw bytes to standard output.
//!
//!     rustc --edition 2021 main.rs $(pkg-config --libs-only-L tensorwell) -o example
//!     ./example 'float32[1000,64] normal seed=42' 10:20,:8 | sha256sum

use std::error::Error;
use std::ffi::{c_void, CStr, CString};
use std::io::Write;
use std::os::raw::c_char;
use std::{env, io, process, ptr};

#[link(name = "tensorwell")]
extern "C" {
    fn tw_open(recipe: *const c_char, slice: *const c_char, out: *mut *mut c_void) -> *mut c_void;
    fn tw_read(t: *const c_void, first_element: u64, out: *mut u8, bytes: usize) -> *mut c_void;
    fn tw_byte_size(t: *const c_void) -> u64;
    fn tw_close(t: *mut c_void);
    fn tw_error_message(e: *const c_void) -> *const c_char;
    fn tw_error_free(e: *mut c_void);
}

/// Takes ownership of what a call returned.
unsafe fn check(error: *mut c_void) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    let message = CStr::from_ptr(tw_error_message(error));
    let message = message.to_string_lossy().into_owned();
    tw_error_free(error);
    Err(message)
}

struct Tensor(*mut c_void);

// The library lets threads share a tensor.
unsafe impl Send for Tensor {}
unsafe impl Sync for Tensor {}

impl Tensor {
    fn open(recipe: &str, slice: &str) -> Result<Tensor, Box<dyn Error>> {
        let (recipe, slice) = (CString::new(recipe)?, CString::new(slice)?);
        let mut handle = ptr::null_mut();
        unsafe { check(tw_open(recipe.as_ptr(), slice.as_ptr(), &mut handle))? };
        Ok(Tensor(handle))
    }

    fn bytes(&self) -> Result<Vec<u8>, String> {
        let mut bytes = vec![0; unsafe { tw_byte_size(self.0) } as usize];
        unsafe { check(tw_read(self.0, 0, bytes.as_mut_ptr(), bytes.len()))? };
        Ok(bytes)
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        unsafe { tw_close(self.0) }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let recipe = env::args().nth(1).ok_or("usage: example RECIPE [SLICE]")?;
    let tensor = Tensor::open(&recipe, &env::args().nth(2).unwrap_or_default())?;
    io::stdout().write_all(&tensor.bytes()?)?;
    Ok(io::stdout().flush()?)
}

fn main() {
    if let Err(error) = run() {
        eprintln!("{error}");
        process::exit(1);
    }
}
