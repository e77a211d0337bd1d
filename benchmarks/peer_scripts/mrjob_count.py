# /// script
# requires-python = "==3.14.*"
# dependencies = ["mrjob", "setuptools<81", "standard-pipes"]  # mrjob imports distutils and pipes
# ///
"""Count each item's rows, as the MapReduce job that `howdah count --format mrjob` replaces."""

from mrjob.job import MRJob


class CountItems(MRJob):
    def mapper(self, _, line):
        yield line.split("\t")[1], 1

    def combiner(self, item, counts):
        yield item, sum(counts)

    reducer = combiner


if __name__ == "__main__":
    CountItems.run()
