package org.apache.spark.shuffle.faro

import java.lang.reflect.Field

/** A field of Spark's that has no accessor. A new Spark version must have each that is asked for. */
private[faro] object PrivateField {
  def apply(owner: Class[_], name: String): Field = {
    val field = owner.getDeclaredField(name)
    field.setAccessible(true)
    field
  }
}
