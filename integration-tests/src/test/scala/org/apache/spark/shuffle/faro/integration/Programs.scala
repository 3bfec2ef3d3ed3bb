package org.apache.spark.shuffle.faro.integration

import java.io.File
import java.nio.file.{Files, FileSystems, Path, Paths}

import org.scalatest.Assertions

import org.apache.spark.util.Utils

/** Runs programs in processes of their own. */
object Programs extends Assertions {
  val Root: Path = Paths.get(sys.props("faro.root"))
  val Java: String = s"${sys.props("java.home")}/bin/java"

  final case class Outcome(status: Int, lines: Seq[String], endedAt: Long) {

    /** The value on the line that says `name: value`. */
    def apply(name: String): String =
      lines
        .find(_.startsWith(s"$name: "))
        .getOrElse(fail(s"no $name in $this"))
        .drop(name.length + 2)

    def mentions(text: String): Int = lines.count(_.contains(text))

    override def toString: String =
      lines.takeRight(60).mkString(s"exit status $status:\n", "\n", "")
  }

  def temporary(): Path = Utils.createTempDir().toPath

  def launch(command: Seq[String], environment: (String, String)*): Outcome =
    new Program(command, environment: _*).finish()

  /** Returns whether the process was there to get the signal, such as `KILL`. */
  def signal(name: String, pid: String): Boolean =
    launch(Seq("sh", "-c", s"kill -s $name $pid")).status == 0

  /** Makes a process hang for the time of `body`. */
  def whileStopped[T](pid: String)(body: => T): T = {
    assert(signal("STOP", pid))
    try body
    finally signal("CONT", pid)
  }

  /** The path that one of `scripts/` prints. */
  def script(command: Seq[String], environment: (String, String)*): String = {
    val outcome = launch(s"$Root/scripts/${command.head}" +: command.tail, environment: _*)
    assert(outcome.status == 0, outcome)
    outcome.lines.last
  }

  /** What `java` calls an object that has a `main`. */
  def mainClass(program: AnyRef): String = program.getClass.getName.stripSuffix("$")

  /** The command that runs [[faro.integration.Probe]]. */
  def probe(
      transport: String,
      fallback: Boolean,
      jar: String = Applications.Jar,
      options: Seq[String] = Nil): Seq[String] =
    withoutSpark(jar) ++ options ++
      Seq("faro.integration.Probe", temporary().toString, transport, fallback.toString)

  /** `java`, with only Faro's jar and the tests' classes. */
  def withoutSpark(jar: String = Applications.Jar): Seq[String] = {
    val classes = Seq(jar, Applications.TestClasses).mkString(File.pathSeparator)
    (Java +: Applications.QuickJvm) ++ Seq("-cp", classes)
  }

  /** The command that runs `job.py`, with the settings in `conf/` and then `options`. */
  def submit(options: String*): Seq[String] = submitWith(sys.env("SPARK_HOME"), options: _*)

  def submitWith(sparkHome: String, options: String*): Seq[String] =
    Seq(s"$sparkHome/bin/spark-submit", "--properties-file", s"$Root/conf/spark-defaults.conf") ++
      options :+ s"$Root/integration-tests/job.py"

  def settings(pairs: Iterable[(String, String)]): Seq[String] =
    pairs.toSeq.flatMap { case (key, value) => Seq("--conf", s"$key=$value") }

  /** A copy of Faro's jar, changed by `edit`, which gets the jar's `faro` folder. */
  def editedJar(edit: Path => Any): String = {
    val copy = Files.copy(Paths.get(Applications.Jar), temporary().resolve("faro.jar"))
    Utils.tryWithResource(FileSystems.newFileSystem(copy, null: ClassLoader))(jar =>
      edit(jar.getPath("faro")))
    copy.toString
  }

  def bundledLibrary(folder: Path): Path =
    folder.resolve(s"native/${sys.props("os.arch")}/libfaro.so")
}
