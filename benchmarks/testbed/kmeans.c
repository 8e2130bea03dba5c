/* Lloyd's k-means on a grid of ranks: the points are divided among its rows, and the centres among its columns.
 *
 *     kmeans COLUMNS
 *
 * Coordinates are whole numbers, so every order of summing gives the same clusters. It prints their error and its time.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POINTS = 2048, DIMENSIONS = 63, CENTRES = 512, ITERATIONS = 20, WIDTH = DIMENSIONS + 1 };

typedef struct {
    float distance;
    int centre;
} Nearest;

/* Points lie around 64 sources. The last coordinate is 1, so a sum of points holds their count. */
static void make_point(unsigned index, double *point) {
    unsigned source = index % 64 * 2654435761u + 1, noise = index * 40503u + 7;
    for (int at = 0; at < DIMENSIONS; at++) point[at] = rand_r(&source) % 64 + rand_r(&noise) % 48;
    point[DIMENSIONS] = 1;
}

static Nearest nearest_to(const double *point, double (*centres)[WIDTH], int count, int first) {
    Nearest best = {1e30f, 0};
    for (int centre = 0; centre < count; centre++) {
        double distance = 0;
        for (int at = 0; at < DIMENSIONS && distance <= best.distance; at++)
            distance += (point[at] - centres[centre][at]) * (point[at] - centres[centre][at]);
        if ((float)distance < best.distance) best = (Nearest){distance, first + centre};
    }
    return best;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    double start = MPI_Wtime();
    int rank, ranks, columns = atoi(argv[1]);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm row, column;
    MPI_Comm_split(MPI_COMM_WORLD, rank / columns, rank, &row);
    MPI_Comm_split(MPI_COMM_WORLD, rank % columns, rank, &column);
    int count = POINTS / (ranks / columns), own = CENTRES / columns, first = rank % columns * own;
    double(*points)[WIDTH] = malloc(count * sizeof *points);
    double(*centres)[WIDTH] = malloc(own * sizeof *centres), (*sums)[WIDTH] = malloc(own * sizeof *sums);
    Nearest *nearest = malloc(count * sizeof *nearest);
    for (int point = 0; point < count; point++) make_point(rank / columns * count + point, points[point]);
    for (int centre = 0; rank < columns && centre < own; centre++) make_point(first + centre, centres[centre]);
    MPI_Bcast(centres, own * WIDTH, MPI_DOUBLE, 0, column);

    long error = 0;
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        for (int point = 0; point < count; point++) nearest[point] = nearest_to(points[point], centres, own, first);
        MPI_Allreduce(MPI_IN_PLACE, nearest, count, MPI_FLOAT_INT, MPI_MINLOC, row);
        memset(sums, 0, own * sizeof *sums);
        error = 0;
        for (int point = 0; point < count; point++) {
            int centre = nearest[point].centre - first;
            if (centre < 0 || centre >= own) continue;
            for (int at = 0; at < WIDTH; at++) sums[centre][at] += points[point][at];
            error += nearest[point].distance;
        }
        MPI_Allreduce(MPI_IN_PLACE, sums, own * WIDTH, MPI_DOUBLE, MPI_SUM, column);
        for (int centre = 0; centre < own; centre++)
            for (int at = 0; at < DIMENSIONS && sums[centre][DIMENSIONS]; at++)
                centres[centre][at] = sums[centre][at] / sums[centre][DIMENSIONS];
        MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    }
    if (!rank) printf("error %ld after %.4f s\n", error, MPI_Wtime() - start);
    return MPI_Finalize();
}
