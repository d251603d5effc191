/* Finds log-determinants by Gaussian elimination. Planted: the innermost loop divides every
   element by the same pivot. */
#include <math.h>
#include <stdio.h>

enum { N = 120, MATRICES = 700 };

void eliminate(int n, double a[n][n]);

static double matrix[N][N];

int main(void)
{
    double checksum = 0;
    for (int m = 0; m < MATRICES; m++) {
        for (int row = 0; row < N; row++) {
            for (int col = 0; col < N; col++)
                matrix[row][col] = 0.01 * ((row * 13 + col * 7 + m) & 63);
            matrix[row][row] += N;
        }
        eliminate(N, matrix);
        for (int k = 0; k < N; k++)
            checksum += log(matrix[k][k]);
    }
    printf("%.8g\n", checksum);
    return 0;
}
