/* Arithmetic on tiles of TILE x TILE floats, stored by columns, in blocks of 4 x 4.

   The chip cannot divide, so a factored diagonal tile holds the reciprocals of its diagonal. */

#define UNROLLED _Pragma("GCC unroll 4")
#define EACH(index) UNROLLED for (unsigned index = 0; index < 4; index++)
#define ADD_PRODUCT(sum, a, b) (sum = __builtin_fmaf(a, b, sum))

typedef float column_t[TILE];
typedef union {
    float value;
    int bits;
} word_t;

/* 1 / sqrt(x), by Newton's method from half the exponent. Zero unless x is positive and finite. */
static float reciprocal_root(float x)
{
    word_t word = { x };
    if (word.bits < 0x00800000 || word.bits >= 0x7f800000)
        return 0;
    word.bits = 0x5f400000 - (word.bits >> 1);
    float root = word.value;
    for (unsigned step = 0; step < 4; step++)
        root += 0.5f * root * (1 - x * root * root);
    return root;
}

/* Subtracts the first `depth` terms of left * top' from a block. Each pointer is to the first of
   four rows. Sixteen sums in registers hide the FPU's latency. */
static __attribute__((noinline)) void update_block(float *restrict block, const float *left,
                                                   const float *top, unsigned depth)
{
    float sums[4][4] = { 0 };
    for (const float *end = left + depth * TILE; left != end; left += 4 * TILE, top += 4 * TILE)
        EACH(k) EACH(j) EACH(i) ADD_PRODUCT(sums[j][i], left[k * TILE + i], top[k * TILE + j]);
    EACH(j) EACH(i) block[j * TILE + i] -= sums[j][i];
}

/* GEMM and SYRK: tile -= left * top'. Of a diagonal tile, only the lower part matters. */
static void update(column_t *tile, column_t *left, column_t *top, int is_diagonal)
{
    for (unsigned j = 0; j < TILE; j += 4)
        for (unsigned i = is_diagonal ? j : 0; i < TILE; i += 4)
            update_block(&tile[j][i], &left[0][i], &top[0][j], TILE);
}

/* Finishes four rows of columns j to j + 3, given the diagonal tile's block there. */
static void finish_block(column_t *tile, column_t *diagonal, unsigned first, unsigned j)
{
    update_block(&tile[j][first], &tile[0][first], &diagonal[0][j], j);
    float block[4][4];
    EACH(k) EACH(i) block[k][i] = tile[j + k][first + i];
    EACH(k) {
        EACH(earlier) if (earlier < k)
            EACH(i) block[k][i] -= block[earlier][i] * diagonal[j + earlier][j + k];
        EACH(i) block[k][i] *= diagonal[j + k][j + k];
    }
    EACH(k) EACH(i) tile[j + k][first + i] = block[k][i];
}

/* TRSM: tile = tile * inverse(diagonal'). */
static void divide(column_t *tile, column_t *diagonal)
{
    for (unsigned j = 0; j < TILE; j += 4)
        for (unsigned i = 0; i < TILE; i += 4)
            finish_block(tile, diagonal, i, j);
}

/* POTRF. Returns the first pivot that is not positive, or TILE. Such a pivot's column becomes
   zeros, so that the other cores can run to the end. */
static unsigned factor_tile(column_t *tile)
{
    unsigned failed = TILE;
    for (unsigned j = 0; j < TILE; j += 4) {
        update_block(&tile[j][j], &tile[0][j], &tile[0][j], j);
        for (unsigned k = j; k < j + 4; k++) {
            for (unsigned earlier = j; earlier < k; earlier++)
                for (unsigned i = k; i < j + 4; i++)
                    tile[k][i] -= tile[earlier][i] * tile[earlier][k];
            word_t root = { reciprocal_root(tile[k][k]) };
            if (root.bits == 0 && failed == TILE)
                failed = k;
            tile[k][k] = root.value;
            for (unsigned i = k + 1; i < j + 4; i++)
                tile[k][i] *= root.value;
        }
        for (unsigned i = j + 4; i < TILE; i += 4)
            finish_block(tile, tile, i, j);
    }
    return failed;
}

/* How a tile is read: as it is, or transposed. */
struct steps {
    unsigned down, across;
};

/* GEMV: y -= tile * x. */
static void update_vector(float *restrict y, const float *tile, struct steps by, const float *x)
{
    for (unsigned first = 0; first < TILE; first += 4) {
        const float *entry = tile + first * by.down;
        float sums[4] = { 0 };
        for (unsigned k = 0; k < TILE; k++, entry += by.across)
            EACH(i) ADD_PRODUCT(sums[i], entry[i * by.down], x[k]);
        EACH(i) y[first + i] -= sums[i];
    }
}

/* TRSV: y = inverse(diagonal) * y. */
static void solve_forward(float *restrict y, column_t *diagonal)
{
    for (unsigned k = 0; k < TILE; k++) {
        float known = y[k] *= diagonal[k][k];
        for (unsigned i = k + 1; i < TILE; i++)
            y[i] -= diagonal[k][i] * known;
    }
}

/* TRSV: y = inverse(diagonal') * y. */
static void solve_backward(float *restrict y, column_t *diagonal)
{
    for (unsigned k = TILE; k-- > 0;) {
        float known = y[k] *= diagonal[k][k];
        for (unsigned i = 0; i < k; i++)
            y[i] -= diagonal[i][k] * known;
    }
}
