"""Reserved values, and the largest sizes that the file formats and the kernels' integers can hold."""

FAR = 65535  # what a probe reads outside the frame or on a missing reading
NO_LABEL = 255
PART_BITS = 8  # a pixel's mark is its person's place in the result, from 1, above one more than its part
HASH_BYTES = 16  # of the hash by which a model remembers a training frame
LONGEST_GAP_S = 0.5  # an image that is farther than this from a depth frame shows another moment
MAX_CLASSES = 255
MAX_SIDE_PX = 8192  # with MAX_RADIUS_PX, keeps a probe's coordinates inside 16 bits
MAX_RADIUS_PX = 8191
MAX_TREE_DEPTH = 64
MAX_TREES = 65535  # 16-bit votes sum in 32 bits
MAX_CANDIDATES = 1 << 14
MAX_RESPONSE = 32767  # responses saturate to int16
MAX_STAT = 2**23 - 1  # of one sample
MAX_THREADS = 1024
MAX_PLANES = 128
MAX_CHANNELS = 16_384  # of a feature map
MAX_FRAME_VALUES = 2**31 - 2**23  # in all of one frame's planes, which are indexed in 32 bits
