import sbt._

/** The one Spark that this run builds and tests against. `sbt/sbt` chooses it. */
object Spark {
  private val CoreJar = """spark-core_(2\.1\d)-((\d+)\.(\d+)\..*)\.jar""".r
  private val Shim = """spark-(until-)?(\d+)\.(\d+)(\+)?""".r

  val home: File = file(sys.env.getOrElse("SPARK_HOME", sys.error("Start sbt with sbt/sbt")))
  val jars: Seq[File] = (home / "jars" * "*.jar").get.sorted

  val (scalaBinary, version, release) = jars
    .map(_.getName)
    .collectFirst { case CoreJar(scala, full, x, y) => (scala, full, (x.toInt, y.toInt)) }
    .getOrElse(sys.error(s"$home/jars has no spark-core jar"))

  val minor: String = s"${release._1}.${release._2}"
  val scala: String = if (scalaBinary == "2.12") "2.12.21" else "2.13.18"

  /** The version of Hadoop that this Spark comes with. */
  val hadoop: String = jars
    .map(_.base)
    .collectFirst { case name if name.startsWith("hadoop-client-api-") => name.split('-').last }
    .getOrElse(sys.error(s"$home/jars has no hadoop-client-api jar"))

  /** The jars of the oldest Spark, with the oldest Hadoop, for what must run on them all. */
  lazy val oldestJars: Seq[File] = {
    val home = sys.process.Process(Seq("scripts/spark-home"), None, "FARO_SPARK" -> "3.5").!!
    (file(home.trim) / "jars" * "*.jar").get.sorted
  }

  /** The JDK and the Python for tests, which are fetched if need be. See `sbt/sbt`. */
  lazy val testJdk: String = sys.env.getOrElse("FARO_TEST_JDK", newest("jdk"))
  lazy val testPython: String = newest("python")

  private def newest(tool: String) =
    sys.process.Process(Seq(s"scripts/newest-$tool", minor)).!!.trim

  /** The oldest Java that this Spark runs on. */
  val java: String = if (release._1 < 4) "8" else "17"

  /**
   * The folders in `parent` that apply to this Spark: `spark-4.1` is for that minor alone,
   * `spark-4.1+` for it and later ones, and `spark-until-4.1` for earlier ones.
   */
  def shims(parent: File): Seq[File] = (parent * "spark-*").get.sorted.filter { folder =>
    folder.getName match {
      case Shim(until, x, y, plus) if until == null || plus == null =>
        val order = Ordering[(Int, Int)].compare(release, (x.toInt, y.toInt))
        if (until != null) order < 0 else if (plus != null) order >= 0 else order == 0
      case _ => sys.error(s"$folder must be named spark-X.Y, spark-X.Y+ or spark-until-X.Y")
    }
  }

  /** The options that spark-submit gives a JVM, without which Spark fails from Java 17 on. */
  def jvmOptions: Seq[String] = {
    val launcher = jars.filter(_.getName.startsWith("spark-launcher")).map(_.toURI.toURL)
    val loader = new _root_.java.net.URLClassLoader(launcher.toArray, null)
    try {
      val options = loader.loadClass("org.apache.spark.launcher.JavaModuleOptions")
      options.getMethod("defaultModuleOptions").invoke(null).toString.split(' ').toSeq
    } finally loader.close()
  }
}
