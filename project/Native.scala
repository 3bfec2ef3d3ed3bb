import java.io.{BufferedOutputStream, FileOutputStream}
import java.util.zip.ZipEntry

import sbt._
import sbt.io.Using

/** What Cargo built, in the profile that FARO_PROFILE names. sbt never runs Cargo itself. */
object Native {
  val profile: String = sys.env.getOrElse("FARO_PROFILE", "debug")
  require(
    Set("debug", "release", "dist")(profile),
    s"FARO_PROFILE is $profile, not debug, release or dist")

  val directory: File =
    file(sys.env.getOrElse("CARGO_TARGET_DIR", "target")).getAbsoluteFile / profile

  /** The workspace's version, which the jars share. */
  val version: String = """(?m)^version = "(.+)"$""".r
    .findFirstMatchIn(IO.read(file("Cargo.toml")))
    .fold(sys.error("Cargo.toml has no version"))(_.group(1))

  /** The library, and its name in a jar. */
  def library: (File, String) = bundled("libfaro.so")

  /** The `faro` command, and its name in a jar. */
  def command: (File, String) = bundled("faro")

  /** Leaves the library uncompressed in `jar`: inflating it would cost every JVM 35 ms. */
  def storeLibrary(jar: File): File = {
    def isLibrary(entry: ZipEntry) = entry.getName.endsWith("/libfaro.so")
    Using.zipFile(jar) { zip =>
      if (zip.stream.anyMatch(entry => isLibrary(entry) && entry.getMethod != ZipEntry.STORED)) {
        val repacked = new File(s"$jar.part")
        Using.zipOutputStream(new BufferedOutputStream(new FileOutputStream(repacked))) { out =>
          zip.stream.forEach { entry =>
            val copy = new ZipEntry(entry)
            copy.setCompressedSize(-1)
            if (isLibrary(entry)) copy.setMethod(ZipEntry.STORED)
            out.putNextEntry(copy)
            IO.transfer(zip.getInputStream(entry), out)
          }
        }
        IO.move(repacked, jar)
      }
    }
    jar
  }

  private def bundled(name: String): (File, String) = {
    val built = directory / name
    if (!built.isFile) {
      throw new MessageOnlyException(s"$built is missing: run make native FARO_PROFILE=$profile")
    }
    built -> s"faro/native/${sys.props("os.arch")}/$name"
  }
}
