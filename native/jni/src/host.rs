//! A `faro.NativeWriter.Host`, as the writer sees it. These are the only calls into the JVM, and
//! they are made on the thread that called the writer.

use std::cell::RefCell;
use std::path::PathBuf;

use faro_store::writer::{Host, Result, WriteError};
use jni::JNIEnv;
use jni::objects::{JMethodID, JObject, JValue, JValueOwned};
use jni::signature::{Primitive, ReturnType};
use jni::sys::{jint, jlong};
use once_cell::sync::OnceCell;

use crate::message::text;

const VOID: ReturnType = ReturnType::Primitive(Primitive::Void);

/// A method of the interface, which is looked up once.
struct Method {
    name: &'static str,
    signature: &'static str,
    returns: ReturnType,
    id: OnceCell<JMethodID>,
}

impl Method {
    const fn new(name: &'static str, signature: &'static str, returns: ReturnType) -> Self {
        Self { name, signature, returns, id: OnceCell::new() }
    }
}

static ALLOCATE_PAGE: Method =
    Method::new("allocatePage", "()I", ReturnType::Primitive(Primitive::Int));
static COPY: Method = Method::new("copy", "(IIJIZ)V", VOID);
static SPILL_PATH: Method = Method::new("spillPath", "()Ljava/lang/String;", ReturnType::Object);
static SPILLED: Method = Method::new("spilled", "(J)V", VOID);
static CHECK_RUNNING: Method = Method::new("checkRunning", "()V", VOID);

/// When a call fails, its exception stays pending for `guard` to keep.
pub struct JavaHost<'a, 'local> {
    pub env: RefCell<&'a mut JNIEnv<'local>>,
    pub object: &'a JObject<'local>,
}

impl<'local> JavaHost<'_, 'local> {
    fn call<const N: usize>(
        &self,
        method: &Method,
        arguments: [JValue; N],
    ) -> Result<JValueOwned<'local>> {
        let mut env = self.env.borrow_mut();
        #[expect(clippy::disallowed_methods, reason = "the result is kept")]
        let id = method.id.get_or_try_init(|| {
            env.get_method_id("faro/NativeWriter$Host", method.name, method.signature)
        });
        let arguments = arguments.map(|argument| argument.as_jni());
        // SAFETY: Java's types make the object a `Host`, whose class lives as long as this library,
        // and each call in this file passes what its method's signature says.
        let called = id.and_then(|&id| unsafe {
            env.call_method_unchecked(self.object, id, method.returns.clone(), &arguments)
        });
        called.map_err(|_| WriteError::Host)
    }

    fn copy(
        &self,
        page: u32,
        offset: usize,
        address: *const u8,
        length: usize,
        to_page: bool,
    ) -> Result<()> {
        let arguments = [
            JValue::Int(page as jint),
            JValue::Int(offset as jint),
            JValue::Long(address.expose_provenance() as jlong),
            JValue::Int(length as jint),
            JValue::from(to_page),
        ];
        self.call(&COPY, arguments).map(drop)
    }
}

impl Host for JavaHost<'_, '_> {
    fn allocate_page(&self) -> Result<Option<u32>> {
        let page = self.call(&ALLOCATE_PAGE, [])?.i().map_err(|_| WriteError::Host)?;
        Ok(page.try_into().ok())
    }

    fn write_page(&self, page: u32, offset: usize, bytes: &[u8]) -> Result<()> {
        self.copy(page, offset, bytes.as_ptr(), bytes.len(), true)
    }

    fn read_page(&self, page: u32, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.copy(page, offset, bytes.as_mut_ptr(), bytes.len(), false)
    }

    fn spill_path(&self) -> Result<PathBuf> {
        let path = self.call(&SPILL_PATH, [])?.l();
        let path = path.and_then(|path| text(&mut self.env.borrow_mut(), &path.into()));
        path.map(PathBuf::from).map_err(|_| WriteError::Host)
    }

    fn spilled(&self, bytes: u64) -> Result<()> {
        self.call(&SPILLED, [JValue::Long(bytes as jlong)]).map(drop)
    }

    fn check_running(&self) -> Result<()> {
        self.call(&CHECK_RUNNING, []).map(drop)
    }
}
