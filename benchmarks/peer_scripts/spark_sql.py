"""Binary cosine kNN as a plain Spark SQL self-join: spark_sql.py MASTER INPUT OUTPUT"""

import sys

from pyspark.sql import SparkSession

QUERY = """
with sizes as (select item, count(*) n from log group by item),
pairs as (
    select a.item source, b.item target, count(*) c
    from log a join log b on a.user = b.user and a.item != b.item group by a.item, b.item),
ranked as (
    select source, target, c / sqrt(s.n * t.n) w,
        row_number() over (partition by source order by c / sqrt(s.n * t.n) desc) neighbor_rank
    from pairs join sizes s on s.item = source join sizes t on t.item = target),
scores as (
    select user, target item, sum(w) score
    from log join ranked on item = source and neighbor_rank <= 100 group by user, target),
lists as (
    select *, row_number() over (partition by user order by score desc) rank
    from scores anti join log using (user, item))
select * from lists where rank <= 10
"""


def main(master, source, output):
    spark = SparkSession.builder.master(master).getOrCreate()
    log = spark.read.csv(source, "user int, item int", sep="\t")
    log.repartition(8, "user").cache().createTempView("log")
    spark.sql(QUERY).write.csv(output, mode="overwrite", sep="\t", header=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
