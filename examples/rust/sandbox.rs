//! Starts a sandbox from an image, saves it, and prints a file from a clone of that snapshot.
//!   rustc --edition 2021 sandbox.rs && ./sandbox IMAGE SNAPSHOT FILE
use std::ffi::{c_void, CStr, CString};
use std::io::Write;
use std::os::raw::c_char;
use std::ptr::{null_mut, NonNull};

type Handle = *mut c_void;
type Failure = Option<NonNull<c_void>>;
type Text = *const c_char;
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[repr(C)]
struct Bytes {
    data: *mut u8,
    size: usize,
}

// bindgen writes all of these from kvmcore.h.
#[link(name = "kvmcore")]
extern "C" {
    fn kvmcore_error_message(error: Handle) -> Text;
    fn kvmcore_error_free(error: Handle);
    fn kvmcore_bytes_free(bytes: &mut Bytes);
    fn kvmcore_options_new(options: &mut Handle) -> Failure;
    fn kvmcore_options_add(options: Handle, name: Text, value: Text) -> Failure;
    fn kvmcore_options_free(options: Handle);
    fn kvmcore_machine_create(options: Handle, machine: &mut Handle) -> Failure;
    fn kvmcore_machine_save(machine: Handle, directory: Text, options: Handle) -> Failure;
    fn kvmcore_machine_restore(snapshot: Text, options: Handle, machine: &mut Handle) -> Failure;
    fn kvmcore_machine_free(machine: Handle);
    fn kvmcore_sandbox_read_file(machine: Handle, path: Text, options: Handle, bytes: &mut Bytes) -> Failure;
}

/// A handle, and the function that frees it.
struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { (self.1)(self.0) }
    }
}

unsafe fn check(failure: Failure) -> Result<()> {
    match failure.map(|error| Owned(error.as_ptr(), kvmcore_error_free)) {
        None => Ok(()),
        Some(error) => Err(CStr::from_ptr(kvmcore_error_message(error.0)).to_string_lossy().into()),
    }
}

fn main() -> Result<()> {
    let word = |n| -> Result<CString> {
        Ok(CString::new(std::env::args().nth(n).ok_or("usage: sandbox IMAGE SNAPSHOT FILE")?)?)
    };
    let (root, image, snapshot, file) = (CString::new("root")?, word(1)?, word(2)?, word(3)?);
    let mut options = Owned(null_mut(), kvmcore_options_free);
    let mut first = Owned(null_mut(), kvmcore_machine_free);
    let mut clone = Owned(null_mut(), kvmcore_machine_free);
    let mut bytes = Bytes { data: null_mut(), size: 0 };
    unsafe {
        check(kvmcore_options_new(&mut options.0))?;
        check(kvmcore_options_add(options.0, root.as_ptr(), image.as_ptr()))?;
        check(kvmcore_machine_create(options.0, &mut first.0))?;
        check(kvmcore_machine_save(first.0, snapshot.as_ptr(), null_mut()))?;
        check(kvmcore_machine_restore(snapshot.as_ptr(), null_mut(), &mut clone.0))?;
        check(kvmcore_sandbox_read_file(clone.0, file.as_ptr(), null_mut(), &mut bytes))?;
        let written = std::io::stdout().write_all(std::slice::from_raw_parts(bytes.data, bytes.size));
        kvmcore_bytes_free(&mut bytes);
        Ok(written?)
    }
}
