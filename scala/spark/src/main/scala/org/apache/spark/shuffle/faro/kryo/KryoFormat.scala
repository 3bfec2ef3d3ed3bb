package org.apache.spark.shuffle.faro.kryo

import com.esotericsoftware.kryo.Kryo
import com.esotericsoftware.kryo.serializers.DefaultArraySerializers.ByteArraySerializer
import com.esotericsoftware.kryo.serializers.DefaultSerializers._
import com.esotericsoftware.kryo.util.{DefaultClassResolver, MapReferenceResolver}

import org.apache.spark.serializer.{KryoSerializer, Serializer}
import org.apache.spark.shuffle.faro.PrivateField

/**
 * How one configuration of Kryo writes the types in [[Kind]]: a byte that names the class, perhaps
 * a reference marker, and then the value.
 *
 * @param firstByteOf the byte that starts each kind that is written in the standard way
 * @param marksReferences whether strings and arrays have the marker
 * @param unsafe whether numbers have a fixed width and the machine's byte order
 */
private[faro] final class KryoFormat private (
    firstByteOf: Map[Int, Int],
    val marksReferences: Boolean,
    val unsafe: Boolean) {

  private val firstBytes = Array.tabulate(Kind.Count)(firstByteOf.getOrElse(_, -1))
  private val kinds = Array.fill(256)(Kind.Foreign)
  for ((kind, first) <- firstByteOf) kinds(first) = kind

  def writes(kind: Int): Boolean = firstBytes(kind) >= 0

  def firstByte(kind: Int): Int = firstBytes(kind)

  def kind(firstByte: Byte): Int = kinds(firstByte & 0xff)
}

private[faro] object KryoFormat {

  /** The marker of an object that is written in place. */
  final val FirstReference = 1

  /** A class is a varint: 0 for null, 1 for one that is given by name, else its id plus this. */
  private final val IdOffset = 2

  private val Standard = Seq[(Int, Class[_], Class[_])](
    (Kind.Boolean, classOf[java.lang.Boolean], classOf[BooleanSerializer]),
    (Kind.Byte, classOf[java.lang.Byte], classOf[ByteSerializer]),
    (Kind.Char, classOf[Character], classOf[CharSerializer]),
    (Kind.Short, classOf[java.lang.Short], classOf[ShortSerializer]),
    (Kind.Int, classOf[Integer], classOf[IntSerializer]),
    (Kind.Long, classOf[java.lang.Long], classOf[LongSerializer]),
    (Kind.Float, classOf[java.lang.Float], classOf[FloatSerializer]),
    (Kind.Double, classOf[java.lang.Double], classOf[DoubleSerializer]),
    (Kind.String, classOf[String], classOf[StringSerializer]),
    (Kind.Bytes, classOf[Array[Byte]], classOf[ByteArraySerializer])
  )

  /**
   * The format of `serializer`, if that is Spark's Kryo serializer with Kryo's own resolvers. A
   * type to which a registrator has given another serializer is foreign.
   */
  def of(serializer: Serializer): Option[KryoFormat] = serializer match {
    case spark: KryoSerializer
        if spark.getClass == classOf[KryoSerializer] &&
          spark.supportsRelocationOfSerializedObjects =>
      val kryo = spark.pool.borrow()
      try
        if (!hasStandardResolvers(kryo)) None
        else Some(new KryoFormat(firstBytes(kryo), kryo.getReferences, isUnsafe(spark)))
      finally spark.pool.release(kryo)
    case _ => None
  }

  /** The number of bytes in the character of a string that starts with `first`. */
  def charWidth(first: Byte): Int = if (first >= 0) 1 else if ((first & 0x20) == 0) 2 else 3

  private def hasStandardResolvers(kryo: Kryo): Boolean =
    kryo.getClassResolver.getClass == classOf[DefaultClassResolver] &&
      (!kryo.getReferences || kryo.getReferenceResolver.getClass == classOf[MapReferenceResolver])

  /** Kryo writes by class and reads by id, so both must lead to the standard serializer. */
  private def firstBytes(kryo: Kryo): Map[Int, Int] = {
    val standard = for {
      (kind, written, serializer) <- Standard
      entry <- Option(kryo.getClassResolver.getRegistration(written))
      if entry.getSerializer.getClass == serializer
      if entry.getId >= 0 && entry.getId + IdOffset <= Byte.MaxValue
      if kryo.getRegistration(entry.getId) eq entry
    } yield kind -> (entry.getId + IdOffset)
    standard.toMap + (Kind.Null -> 0)
  }

  /** The serializer keeps its setting private, and it need not be the application's. */
  private def isUnsafe(serializer: KryoSerializer): Boolean =
    PrivateField(classOf[KryoSerializer], "useUnsafe").getBoolean(serializer)
}
