//! A `faro.NativeWriter.Host`, as the writer sees it. These are the only calls into the JVM, and
//! they are made on the thread that called the writer.

use std::cell::RefCell;
use std::path::PathBuf;

use faro_store::writer::{Host, Result, WriteError};
use jni::objects::{JMethodID, JObject, JString, JValue, JValueOwned};
use jni::signature::MethodSignature;
use jni::strings::JNIStr;
use jni::sys::{jint, jlong};
use jni::{Env, jni_sig, jni_str};
use once_cell::sync::OnceCell;

use crate::jvm;

/// A method of the interface, which is looked up once.
struct Method {
    name: &'static JNIStr,
    signature: MethodSignature<'static, 'static>,
    id: OnceCell<JMethodID>,
}

impl Method {
    const fn new(name: &'static JNIStr, signature: MethodSignature<'static, 'static>) -> Self {
        Self { name, signature, id: OnceCell::new() }
    }
}

static ALLOCATE_PAGE: Method = Method::new(jni_str!("allocatePage"), jni_sig!("()I"));
static COPY: Method = Method::new(jni_str!("copy"), jni_sig!("(IIJIZ)V"));
static SPILL_PATH: Method = Method::new(jni_str!("spillPath"), jni_sig!("()Ljava/lang/String;"));
static SPILLED: Method = Method::new(jni_str!("spilled"), jni_sig!("(J)V"));
static CHECK_RUNNING: Method = Method::new(jni_str!("checkRunning"), jni_sig!("()V"));

/// When a call fails, its exception stays pending for `guard` to keep.
pub struct JavaHost<'a, 'local> {
    pub env: RefCell<&'a mut Env<'local>>,
    pub object: &'a JObject<'local>,
}

impl<'local> JavaHost<'_, 'local> {
    fn call<const N: usize>(
        &self,
        method: &Method,
        arguments: [JValue; N],
    ) -> Result<JValueOwned<'local>> {
        let mut env = self.env.borrow_mut();
        let owner = jni_str!("faro/NativeWriter$Host");
        let look_up = || jvm::method(&env, owner, method.name, method.signature.sig());
        let &id = method.id.get_or_try_init(look_up).map_err(|_| WriteError::Host)?;
        let arguments = arguments.map(|argument| argument.as_jni());
        // SAFETY: Java's types make the object a `Host`, whose class lives as long as this library,
        // and each call in this file passes what its method's signature says.
        let called = unsafe {
            env.call_method_unchecked(self.object, id, method.signature.ret(), &arguments)
        };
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
        let env = self.env.borrow();
        // SAFETY: the method's signature says that it returns a `String`.
        let path = path.map(|path| unsafe { JString::from_raw(&env, path.into_raw()) });
        let path = path.and_then(|path| path.try_to_string(&env));
        path.map(PathBuf::from).map_err(|_| WriteError::Host)
    }

    fn spilled(&self, bytes: u64) -> Result<()> {
        self.call(&SPILLED, [JValue::Long(bytes as jlong)]).map(drop)
    }

    fn check_running(&self) -> Result<()> {
        self.call(&CHECK_RUNNING, []).map(drop)
    }
}
