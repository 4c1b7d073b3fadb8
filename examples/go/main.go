// Fetches a recipe from a tensorwell server, and prints the SHA-256 of its bytes.
//
//	go run . localhost:50051 'float32[2,3] normal seed=42'
//
// scripts/go-check shows how to generate the package `tensorwellpb` from proto/.
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"os"

	"google.golang.org/grpc"

	pb "tensorwell-example/tensorwellpb"
)

// fetch streams the tensor's raw bytes into out: little-endian, in row-major order.
func fetch(client pb.TensorServiceClient, recipe string, out io.Writer) (*pb.Header, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream, err := client.GenerateTensor(ctx, &pb.GenerateTensorRequest{
		Tensor: &pb.GenerateTensorRequest_Recipe{Recipe: recipe},
	})
	if err != nil {
		return nil, err
	}
	var header *pb.Header
	for {
		chunk, err := stream.Recv()
		if err == io.EOF {
			return header, nil
		}
		if err != nil {
			return nil, err
		}
		if chunk.Header != nil {
			header = chunk.Header
		}
		if _, err := out.Write(chunk.Data); err != nil {
			return nil, err
		}
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("give a server's address and a recipe")
	}
	// Debian 12 has grpc-go 1.33. Later releases prefer grpc.NewClient.
	connection, err := grpc.Dial(os.Args[1], grpc.WithInsecure())
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()

	hash := sha256.New()
	header, err := fetch(pb.NewTensorServiceClient(connection), os.Args[2], hash)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%x  %s\n", hash.Sum(nil), header.GetRecipe())
}
