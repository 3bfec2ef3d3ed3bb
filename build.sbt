// The JVM side of Faro. One run builds for one Spark minor: see sbt/sbt.

ThisBuild / organization := "faro"
ThisBuild / version := Native.version
ThisBuild / versionScheme := Some("early-semver")
ThisBuild / scalaVersion := Spark.scala

// Tests start clusters and measure their own process, so no two run at once.
Global / concurrentRestrictions += Tags.limit(Tags.ForkedTestGroup, 1)

val checkout = file(".").getCanonicalFile
val jars = checkout / "build" / "jars" / Native.profile
val testRepository = jars / "maven"
val forSpark = s"${Spark.minor}_${Spark.scalaBinary}"

val writeTestArguments =
  taskKey[File]("Writes the tests' JVM options and class path to a file, for `java @file`")

def testsOf(module: String) =
  ("org.apache.spark" %% module % Spark.version % Test).classifier("tests").intransitive()

def hadoop(version: String, modules: String*) =
  modules.map(module => "org.apache.hadoop" % s"hadoop-$module" % version)

val strictJavac = Seq("-Xlint:all,-options,-path,-processing", "-Werror", "-proc:none")

// Java 8 and no Scala, so that Hadoop can load it too.
val plainJava = Seq(
  autoScalaLibrary := false,
  crossPaths := false,
  target := baseDirectory.value / "target" / s"spark-${Spark.minor}",
  javacOptions ++= strictJavac ++ Seq("--release", "8")
)

val againstOldest =
  Seq(Compile / unmanagedJars := Spark.oldestJars.classpath, javacOptions += "-Xlint:-classfile")

val againstSpark = Seq(Compile, Test).flatMap { scope =>
  scope / unmanagedSourceDirectories ++= Spark.shims((scope / sourceDirectory).value)
} ++ Seq(
  target := baseDirectory.value / "target" / s"spark-${Spark.minor}",
  Compile / unmanagedJars := Spark.jars.classpath,
  javacOptions ++= strictJavac ++ Seq("-source", Spark.java, "-target", Spark.java),
  scalacOptions ++= Seq("-deprecation", "-feature", "-unchecked", "-Xfatal-warnings"),
  // Spark's shuffle interfaces are private[spark], so their implementations name such types.
  scalacOptions += "-Xlint:-inaccessible,_",
  // Scala 2.12 takes every private top-level object for unused, so only 2.13 looks for those.
  scalacOptions += (if (Spark.scalaBinary == "2.13") "-target:17" else "-Xlint:-unused")
)

/** A jar for users, which holds the core, the licence and the given native files too. */
def shipped(jar: String, native: => Seq[(File, String)]) = Seq(
  Compile / packageBin / artifactPath := jars / jar,
  Compile / packageBin / mappings ++= (core / Compile / packageBin / mappings).value,
  Compile / packageBin / mappings ++= native :+ (checkout / "LICENSE" -> "META-INF/LICENSE"),
  Compile / packageBin := Native.storeLibrary((Compile / packageBin).value)
)

val testedOnSpark = Seq(
  libraryDependencies += "org.scalatest" %% "scalatest" % "3.2.20" % Test,
  Test / fork := true,
  Test / testOptions += Tests.Argument("-oDFT"),
  Test / javaOptions ++= Spark.jvmOptions ++ Seq("-Xmx3g", "-Xss4m", "-Dspark.ui.enabled=false"),
  Test / javaOptions += s"-Dfaro.root=$checkout",
  Test / envVars ++= Map(
    "SPARK_HOME" -> Spark.home.getPath,
    "SPARK_SCALA_VERSION" -> Spark.scalaBinary,
    "SPARK_LOCAL_IP" -> "127.0.0.1",
    "JAVA_HOME" -> Spark.testJdk,
    "PYSPARK_PYTHON" -> Spark.testPython
  ),
  Test / forkOptions ~= (_.withJavaHome(file(Spark.testJdk))),
  writeTestArguments := {
    val path = checkout / "build" / s"${name.value}-${Spark.minor}.args"
    val classpath = Path.makeString((Test / fullClasspath).value.files)
    val arguments = (Test / javaOptions).value ++ Seq("-cp", classpath)
    IO.writeLines(path, arguments.map(argument => s""""$argument""""))
    path
  }
)

lazy val faro = project
  .in(file("."))
  .aggregate(core, spark, yarn, mapreduce, bench, integration)
  .settings(target := checkout / "build" / "sbt")
  // Only the Spark jar is of use to `--packages`.
  .settings(publishM2 / aggregate := false, publishM2 := (spark / publishM2).value)

lazy val core = project
  .in(file("scala/core"))
  .settings(plainJava)
  .settings(Compile / sourceGenerators += Def.task {
    val source = (Compile / sourceManaged).value / "faro" / "Release.java"
    val constant = s"""static final String VERSION = "${version.value}";"""
    IO.write(source, s"package faro; final class Release { $constant }")
    Seq(source)
  })

lazy val spark = project
  .in(file("scala/spark"))
  .dependsOn(core)
  .settings(againstSpark, testedOnSpark)
  .settings(shipped(s"faro-spark-$forSpark.jar", Seq(Native.library)))
  .settings(
    Compile / resourceGenerators += Def.task {
      val properties = (Compile / resourceManaged).value / "faro" / "build.properties"
      IO.writeLines(properties, Seq(s"version=${version.value}", s"spark=${Spark.minor}"))
      Seq(properties)
    },
    // The build's JDK has methods that a cluster's may lack.
    Compile / compile / scalacOptions ++= Seq("-release", Spark.java),
    moduleName := s"faro-spark-${Spark.minor}",
    projectInfo ~= (_.withNameFormal("Faro")),
    description := "A native shuffle engine for Apache Spark",
    licenses := Seq(License.Apache2),
    Compile / packageDoc / publishArtifact := false,
    // `publish` does for the tests what `publishM2` does for a user.
    publishTo := Some(MavenCache("tests", testRepository)),
    publishConfiguration ~= (_.withOverwrite(true)),
    publishM2Configuration ~= (_.withOverwrite(true)),
    // The jar holds the core, and Spark brings Scala, so `--packages` has nothing else to resolve.
    pomPostProcess := {
      case pom: xml.Elem => pom.copy(child = pom.child.filter(_.label != "dependencies"))
      case other => other
    },
    Test / javaOptions += s"-Djava.library.path=${Native.directory}"
  )

// One jar for every Spark and Hadoop, so it is compiled against the oldest.
lazy val yarn = project
  .in(file("scala/yarn"))
  .dependsOn(core, yarnStandIn)
  .settings(plainJava, againstOldest, shipped("faro-yarn.jar", Seq(Native.command)))
  .settings(Compile / mainClass := None)

// In place of Spark's yarn-shuffle jar, which pyspark lacks. It is never shipped.
lazy val yarnStandIn = project.in(file("scala/yarn/stand-in")).settings(plainJava, againstOldest)

// Compiled against the oldest Hadoop that it runs on.
lazy val mapreduce = project
  .in(file("scala/mapreduce"))
  .dependsOn(core)
  .settings(plainJava, shipped("faro-mapreduce.jar", Seq(Native.library, Native.command)))
  .settings(
    libraryDependencies ++= hadoop("3.3.4", "common", "mapreduce-client-shuffle").map(_ % Provided),
    publishMavenStyle := false,
    javacOptions += "-Xlint:-classfile"
  )

lazy val bench = project
  .in(file("scala/bench"))
  .dependsOn(spark)
  .settings(againstSpark)
  .settings(
    Compile / mainClass := None,
    Compile / packageBin / artifactPath := jars / s"faro-bench-$forSpark.jar")

// YARN's servers, for the integration tests to start. The ResourceManager needs Bouncy Castle.
lazy val miniYarn = project
  .in(file("integration-tests/mini-yarn"))
  .settings(plainJava)
  .settings(
    Compile / unmanagedJars := Spark.jars.filter(_.getName.startsWith("hadoop-client")).classpath,
    libraryDependencies ++= Seq(
      ("org.apache.hadoop" % "hadoop-client-minicluster" % Spark.hadoop).intransitive(),
      "org.bouncycastle" % "bcpkix-jdk18on" % "1.87"),
    publishMavenStyle := false,
    javacOptions += "-Xlint:-classfile,-try"
  )

// What the MapReduce tests run on Hadoop's class path, which has no Scala. It is Hadoop's plain
// jars, because the minicluster's has neither the shuffle handler nor the application master.
lazy val mapreducePrograms = project
  .in(file("integration-tests/mapreduce"))
  .settings(plainJava)
  .settings(
    libraryDependencies ++= hadoop(
      Spark.hadoop,
      "common",
      "mapreduce-client-app",
      "mapreduce-client-jobclient",
      "yarn-server-resourcemanager",
      "yarn-server-timelineservice"),
    excludeDependencies ++= Seq("com.microsoft.sqlserver", "org.ehcache").map(ExclusionRule(_)),
    publishMavenStyle := false,
    Compile / mainClass := None,
    javacOptions += "-Xlint:-classfile"
  )

// Sees Faro only as users do: through the packaged jar and the command.
lazy val integration = project
  .in(file("integration-tests"))
  .settings(againstSpark, testedOnSpark)
  .settings(
    Test / unmanagedJars += Attributed.blank((spark / Compile / packageBin).value),
    Test / unmanagedSourceDirectories += checkout / "examples",
    // Spark's own suites, for subclasses in src/test/spark-4.0+.
    libraryDependencies ++= Seq(testsOf("spark-core")).filter(_ => Spark.release._1 >= 4),
    Test / javaOptions := (Test / javaOptions).dependsOn(spark / publish).value,
    Test / javaOptions ++= Seq(
      s"-Dfaro.jar=${(spark / Compile / packageBin).value}",
      s"-Dfaro.repository=$testRepository",
      s"-Dfaro.package=${organization.value}:faro-spark-$forSpark:${version.value}",
      s"-Dfaro.miniYarn=${Path.makeString((miniYarn / Compile / fullClasspath).value.files)}",
      s"-Dfaro.yarnJar=${(yarn / Compile / packageBin).value}",
      s"-Dfaro.yarnStandIn=${(yarnStandIn / Compile / packageBin).value}",
      s"-Dfaro.mapreduce.jar=${(mapreduce / Compile / packageBin).value}",
      "-Dfaro.mapreduce.hadoop=" + Path.makeString((miniYarn / Compile / products).value ++
        (mapreducePrograms / Compile / fullClasspath).value.files),
      s"-Dspark.test.home=${Spark.home}",
      s"-Dfaro.bin=${Native.directory / "faro"}",
      s"-Dfaro.test.classes=${(Test / classDirectory).value}"
    )
  )

// Spark 4.3's own SQL suites. They have a class path of their own because their jar registers data
// sources and extensions, and only `sparkSql/test` runs them.
lazy val sparkSql = project
  .in(file("integration-tests/spark-sql"))
  .dependsOn(integration % "test->test")
  .settings(againstSpark, testedOnSpark)
  .settings(
    libraryDependencies += testsOf("spark-sql"),
    Test / javaOptions := (integration / Test / javaOptions).value,
    // Unless they can import PySpark, the cases with Python functions cancel themselves.
    Test / envVars += "PYTHONPATH" -> Path.makeString(
      (Spark.home / "python" / "lib" * "*.zip").get),
    // The suites leave a warehouse in their working directory.
    Test / baseDirectory := target.value
  )
